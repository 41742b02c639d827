"""The ways in which a model may be served, beyond one held-out row at a time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, tee
from typing import NamedTuple

import numpy as np

from quantmill.config.data import DataConfig
from quantmill.data.joining import USUAL_LIMIT, joined_texts
from quantmill.data.samples import Batch, Samples
from quantmill.data.tensors import Array, Feeds, fixed_length
from quantmill.errors import BadInput
from quantmill.evaluation.outputs import Pass
from quantmill.evaluation.records import Survey
from quantmill.evaluation.running import Runnable
from quantmill.evaluation.states import Episode, episodes, play
from quantmill.graph.records import Interface
from quantmill.graph.sessions import RUNTIME_ERRORS

_MOST_JOINED, _LEAST_JOINED = 12, 3
_BATCH_ROWS, _BATCH_BYTES = 16, 64 << 20  # of large rows, and of their outputs
_MOST_BATCHES = 4  # of large rows
_SMALL_BYTES, _CHEAP_ROWS = 1 << 10, 512  # a hook's outputs for a row, and how many such to batch

Pairs = Iterator[tuple[Pass, Pass]]  # float's, and the model's


class Condition(NamedTuple):
    name: str
    calls: Iterator[Callable[[], Pairs]]  # each runs both models
    few_rows: bool  # it rests on a dozen texts or so


@dataclass(frozen=True)
class Serving:
    data: DataConfig
    interface: Interface
    survey: Survey
    samples: Samples
    open_float: Callable[[], Runnable]
    model: Runnable

    def conditions(self, mixes_rows: bool) -> Iterator[Condition]:
        """Those that apply to this model and data."""
        if mixes_rows:
            calls = (partial(self._in_batch, batch) for batch in self._batches())
            yield Condition("in batches", calls, few_rows=False)
        if texts := self._long_texts():
            calls = (partial(self._in_turn, [feeds]) for feeds in texts)
            yield Condition("on longer texts", calls, few_rows=True)
        if self.survey.states and not self.data.predict:  # a hook feeds them back by itself
            every = episodes(self.samples, self.survey.states, self.survey.states_grow)
            calls = (partial(self._in_turn, episode) for episode in every)
            yield Condition("with its state fed back", calls, few_rows=self.survey.states_grow)

    def mixes_rows(self) -> bool:
        """Does a row's result depend on the others in its batch, as with run-time scales?

        The batches have one shape, so that they differ by nothing else, not even by rounding.
        """
        size = min(max(self.survey.batch_size, 2), 8)
        batch = next((b for b in self._batched(self.samples.drawn(8), size) if b.size > 1), None)
        if batch is None or next(self.samples.drawn(2).batches(1)).size > 1:
            return False  # its batches are always of one size
        feeds = batch.feeds[0]
        try:
            together = Pass.of(feeds, self.model(feeds)).outputs
        except RUNTIME_ERRORS:
            if _runs(self.open_float(), feeds):
                raise
            return False
        for row in (0, batch.size - 1):
            copies = {n: _repeated(feed, row, batch.size) for n, feed in feeds.items()}
            apart = Pass.of(copies, self.model(copies)).outputs
            by_row = (name for name, array in together.items() if len(array) == batch.size)
            if any(together[n][row].tobytes() != apart[n][row : row + 1].tobytes() for n in by_row):
                return True
        return False

    def _batches(self) -> Iterator[Batch]:
        if self.survey.batch_size > 1:
            return self.samples.batches(self.survey.batch_size)
        size = min(max(_BATCH_BYTES // max(self.survey.output_bytes, 1), 2), _BATCH_ROWS)
        is_cheap = self.data.predict and self.survey.output_bytes < _SMALL_BYTES
        count = _CHEAP_ROWS if is_cheap else size * _MOST_BATCHES
        return self._batched(self.samples.drawn(count), size)

    def _batched(self, samples: Samples, size: int) -> Iterator[Batch]:
        if not self.data.predict:
            yield from samples.batches(size)
            return
        feeds = (feeds for batch in samples.batches(1) for feeds in batch.first_feeds())
        for _, alike in groupby(feeds, lambda each: [np.shape(x) for x in each.values()]):
            while rows := list(islice(alike, size)):
                if stacked := _stacked(rows, self.interface):
                    yield Batch(
                        len(rows), [stacked], None, None, [], ["a batch of the hook's feeds"]
                    )

    def _in_batch(self, batch: Batch) -> Pairs:
        return zip(self.open_float().passes(batch), self.model.passes(batch), strict=True)

    def _long_texts(self) -> list[Feeds]:
        limit = (self.data.text and self.data.text.max_length) or USUAL_LIMIT
        count = min(max(len(self.samples) // 8, _LEAST_JOINED), _MOST_JOINED)
        return joined_texts(
            self.samples, self.interface, lambda feeds: self.open_float()(feeds), limit, count
        )

    def _in_turn(self, episode: Episode) -> Pairs:
        states = self.survey.states
        expected, actual = (
            play(model, steps, states)
            for model, steps in zip((self.open_float(), self.model), tee(episode), strict=True)
        )
        with suppress(BadInput):  # what was made up may be more than float can take
            for a, b in zip(expected, actual, strict=True):
                yield Pass.of(*a), Pass.of(*b)


def _stacked(rows: list[Feeds], interface: Interface) -> Feeds | None:
    """The rows as one feed, if some input has a free first axis on which each is of length 1."""
    free = {info.name for info in interface.inputs if fixed_length(info, 0) is None}
    names = [name for name, feed in rows[0].items() if name in free and np.shape(feed)[:1] == (1,)]
    stacked = {name: np.concatenate([row[name] for row in rows]) for name in names}
    return rows[0] | stacked if stacked else None


def _repeated(feed: Array, row: int, size: int) -> Array:
    return feed[[row] * size] if np.shape(feed)[:1] == (size,) else feed


def _runs(model: Runnable, feeds: Feeds) -> bool:
    try:
        model(feeds)
    except BadInput:
        return False
    return True
