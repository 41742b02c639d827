"""One part of a job's data, streamed as batches of feeds."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import compress, repeat
from typing import Any, NamedTuple, NoReturn

import numpy as np

from quantmill.concurrency import in_order
from quantmill.config.data import DataConfig, Part
from quantmill.data.contents import DECODERS, ContentReader
from quantmill.data.features import order_request
from quantmill.data.feeds import Feeder
from quantmill.data.folders import FOLDER_LABEL
from quantmill.data.hooks import load_hook
from quantmill.data.labels import class_ids, parse_label
from quantmill.data.rows import Entry, Row, cell, find_column, need_column
from quantmill.data.selection import select
from quantmill.data.sources import Source
from quantmill.data.splits import MIN_HELD_OUT, at_most, group_of, separate_parts, split_parts
from quantmill.data.tensors import Array, Feeds
from quantmill.data.unbatching import batched_columns, unbatched
from quantmill.errors import BadInput
from quantmill.graph.records import Interface

__all__ = ["Batch", "Feeds", "Run", "Samples", "open_samples"]

Run = Callable[[Feeds], Mapping[str, Any]]


@dataclass(frozen=True)
class Batch:
    size: int  # a fixed batch is filled with repeats, so outputs may have more rows than this
    feeds: list[Feeds]  # one; two for pairs of texts; none if a hook drives the model
    labels: Array | None
    groups: Array | None  # rows with one value are not independent: a group, or repeats
    rows: list[Row]
    places: list[str]  # where each row came from, for messages
    predict: Callable[[Run], list[Any]] | None = None
    whole: bool = False  # the feed is one sample whose axis 0 is not a batch of one
    filler: int = 0  # repeated rows that fill a fixed batch

    def first_feeds(self) -> list[Feeds]:
        """Its own feeds, or the first that the predict hook makes. No model runs."""
        fed = list(self.feeds)

        def capture(feeds: Feeds) -> NoReturn:
            fed.append({name: value.copy() for name, value in feeds.items()})
            raise _Fed

        if self.predict:
            with suppress(_Fed):
                self.predict(capture)
        return fed

    def all_feeds(self, run: Run) -> list[Feeds]:
        """Its own feeds, or those that the predict hook gives to `run`."""
        fed = list(self.feeds)

        def recording(feeds: Feeds) -> Mapping[str, Any]:
            fed.append({name: value.copy() for name, value in feeds.items()})  # hooks reuse buffers
            return run(feeds)

        if self.predict:
            self.predict(recording)
        return fed


class _Fed(BaseException):
    """Stops a predict hook at its first run, and is not for the hook to catch."""


class _Sample(NamedTuple):
    place: str
    row: Row
    feeds: list[Feeds]
    cluster: int | None


def open_samples(config: DataConfig | None, interface: Interface, part: Part) -> "Samples | None":
    if config is None or (part == "evaluation" and config.single_set and config.holdout == 0):
        return None
    samples = Samples(config, interface, part)
    if part == "evaluation":
        others = separate_parts(config)
        others += [] if samples._selection.is_whole else split_parts(config)
        samples.leave_out(Samples(config, interface, other) for other in others)
    return samples


class Samples:
    def __init__(self, config: DataConfig, interface: Interface, part: Part) -> None:
        self._source = Source(config.source(part), config, [i.name for i in interface.inputs])
        self.title = title = self._source.title
        place, row = self._source.first()

        def column(name: str | bool | None) -> str | None:
            if not isinstance(name, str):
                return None
            is_needed = part == "evaluation" or config.single_set  # calibration can do without
            return need_column(row, name, title) if is_needed else find_column(row, name)

        self.label_column, self._group = column(config.label), column(config.group)
        if config.label is None and self._source.format == "folder" and self._source.file_columns:
            self.label_column = find_column(row, FOLDER_LABEL)
        self._class_ids = class_ids(config.classes) if self.label_column else {}

        per_file = self._source.format in ("folder", "hook")
        self._feeder = Feeder(self._source, interface, row, place, per_file=per_file)
        self._batched = batched_columns(self._feeder, interface, row, self.label_column)
        if self._batched:
            row = next(unbatched([Entry(place, row.copy)], self._batched)).load()
            self._feeder = Feeder(self._source, interface, row, place, per_file=False)
        self._predict = load_hook(config.predict) if config.predict else None
        self._read = ContentReader(
            self._source, part, self._feeder, self._entries, self.label_column, self._class_ids
        )
        self._selection = select(self._read, part)
        self._chosen = self._selection.chosen()

    def drawn(self, limit: int) -> "Samples":
        """At most `limit` of these samples, and always the same ones."""
        fewer = copy.copy(self)
        fewer._chosen = at_most(limit, self._chosen)
        return fewer

    def leave_out(self, others: Iterable["Samples"]) -> None:
        """Drop the rows that others hold too: calibration sets are often cut from evaluation's."""
        before = self.distinct
        for other in others:
            self._check_features(other)
            self._selection = self._selection.without(other._identities())
            self._chosen = self._selection.chosen()
        if self.distinct < min(before, MIN_HELD_OUT):
            cure = "Use other samples, or give one set as data.path, which is then split."
            if not self._selection.is_whole:
                cure = "Raise data.limit, or remove the repeats."
            raise BadInput(
                f"{self.title} shares {before - self.distinct} of its {before} samples with "
                "calibration or search: they are repeats, which feed the model the same. That "
                f"leaves fewer than {MIN_HELD_OUT} unseen. {cure}"
            )

    def _check_features(self, other: "Samples") -> None:
        """Two tables must give each feature the same place."""
        for name, own in self._feeder.columns.items():
            theirs = other._feeder.columns.get(name)
            if not (isinstance(own, tuple) and isinstance(theirs, tuple)):
                continue
            for mine, their in zip(own, theirs, strict=True):
                if mine.casefold() != their.casefold():
                    raise BadInput(
                        f"{self.title} has the column {mine} where {other.title} has {their}, so "
                        f"the order of the features of input {name} is unknown. Both need the "
                        f"same names. {order_request(name, theirs)}"
                    )

    def _identities(self) -> Array:
        return self._selection.identities(self._chosen, self._read)

    def __len__(self) -> int:
        return sum(self._chosen)

    @property
    def distinct(self) -> int:
        """The number of held-out samples. It is below the length only if repeats were kept."""
        return len(self) if self._selection.clusters is None else len(self._identities())

    @property
    def repeats(self) -> int:
        """How many of the set's rows were found to repeat another."""
        return self._selection.repeats

    @property
    def labelled(self) -> bool:
        return self.label_column is not None

    @property
    def paired(self) -> bool:
        """Whether each batch has two feeds, one for each text of a pair."""
        return bool(self._feeder.read_text and self._feeder.read_text.paired)

    def rows(self) -> Iterator[tuple[str, Row]]:
        """Each row and its place, with its label parsed but no image decoded."""
        count = 0
        for place, load in compress(self._entries(), self._chosen):
            row, count = load(), count + 1
            if self.label_column:
                value = cell(row, self.label_column, place)
                row[self.label_column] = parse_label(value, self._class_ids, place)
            yield place, row
        if count != len(self):
            raise self._source.changed()

    def batches(self, size: int = 1) -> Iterator[Batch]:
        """Up to `size` rows at a time; as many as the model insists on, if it does."""
        feeder = self._feeder
        size = feeder.fixed_batch or (size if feeder.can_stack or self._predict else 1)
        waiting: list[_Sample] = []
        for sample in self._prepared():
            if waiting and feeder.shapes(sample.feeds) != feeder.shapes(waiting[0].feeds):
                yield self._batch(waiting)
                waiting = []
            waiting.append(sample)
            if len(waiting) == size:
                yield self._batch(waiting)
                waiting = []
        if waiting:
            yield self._batch(waiting)

    def _entries(self) -> Iterator[Entry]:
        entries = self._source.entries()
        return unbatched(entries, self._batched) if self._batched else entries

    def _prepared(self) -> Iterator[_Sample]:
        def prepare(place: str, row: Row, cluster: int | None) -> _Sample:
            return _Sample(place, row, self._feeder.prepare(row, place), cluster)

        kept = self._selection.clusters
        clusters = repeat(None) if kept is None else compress(kept, self._chosen)
        rows = zip(self.rows(), clusters, strict=False)
        calls = (partial(prepare, place, row, cluster) for (place, row), cluster in rows)
        return in_order(calls, DECODERS) if self._feeder.read_image else (call() for call in calls)

    def _batch(self, samples: list[_Sample]) -> Batch:
        rows, places = [s.row for s in samples], [s.place for s in samples]
        labels = groups = None
        if self.label_column:
            labels = _column([row[self.label_column] for row in rows])
        if self._selection.clusters is not None:
            groups = np.array([str(sample.cluster) for sample in samples])
        elif self._group:
            groups = np.array([group_of(s.row, self._group, s.place) for s in samples])
        if self._predict:
            return Batch(len(rows), [], labels, groups, rows, places, partial(self._drive, samples))
        sides = zip(*(sample.feeds for sample in samples), strict=True)
        feeds = [self._feeder.with_derived(self._feeder.stack(side)) for side in sides]
        inputs = [feeds[0][name] for name in self._feeder.columns if feeds[0][name].ndim]
        whole = bool(self._feeder.whole) and len(rows) == 1 and all(len(x) != 1 for x in inputs)
        whole, filler = whole and bool(inputs), max(self._feeder.fixed_batch - len(rows), 0)
        return Batch(len(rows), feeds, labels, groups, rows, places, whole=whole, filler=filler)

    def _drive(self, samples: list[_Sample], run: Run) -> list[Any]:
        assert self._predict
        predictions = []
        for place, row, feeds, _ in samples:
            sides = [self._feeder.stack([feed]) for feed in feeds]
            model = HookedModel(run, self._feeder, place, sides)
            predictions.append(self._predict(model, dict(row)))
        return predictions


@dataclass(frozen=True)
class HookedModel:
    """The `model` that a predict hook is given."""

    _run: Run
    _feeder: Feeder
    _place: str
    feeds: list[Feeds]  # what data.image, data.text and data.inputs make of the row

    def __call__(self, feeds: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Any]:
        """The outputs by name. Inputs that are not given come from `self.feeds`."""
        given = self.feeds[0] | {**(feeds or {}), **named}
        return dict(self._run(self._feeder.completed(given, f"{self._place}, in data.predict")))

    def run(self, names: Sequence[str] | None, feeds: Mapping[str, Any]) -> list[Any]:
        """As onnxruntime's sessions have it."""
        outputs = self(feeds)
        return [outputs[name] for name in names or outputs]


def _column(values: list[Any]) -> Array:
    try:
        return np.array(values)
    except ValueError:  # their shapes differ
        return np.fromiter(values, object)
