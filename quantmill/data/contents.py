"""Read a set once, to learn which of its rows repeat one another."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from quantmill.concurrency import core_count, in_order
from quantmill.config.data import Part
from quantmill.data.access import digest_of_file
from quantmill.data.feeds import Feeder
from quantmill.data.fingerprint import rows_digest
from quantmill.data.hooks import columns_read
from quantmill.data.identity import identity
from quantmill.data.labels import parse_label
from quantmill.data.rows import Entry, Row, cell, find_column, paths_in
from quantmill.data.sources import Source
from quantmill.errors import BadInput
from quantmill.progress import track

DECODERS = min(core_count(), 4)  # threads
_MOST_REMEMBERED = 6  # sets; a run has up to three


class Contents(NamedTuple):
    """Hashes for each row of a set; 0 for a row that was not read."""

    inputs: NDArray[np.uint64]
    labels: NDArray[np.uint64]


_remembered: dict[object, Contents] = {}


@dataclass(frozen=True)
class ContentReader:
    source: Source
    part: Part
    feeder: Feeder
    entries: Callable[[], Iterable[Entry]]
    label: str | None
    class_ids: dict[str, int]

    def __call__(self, wanted: bytearray) -> Contents:
        """Every step of a run asks again, so the answer is kept for as long as the data lasts."""
        key = (
            rows_digest(self.source, self.part),
            self.feeder.interface,
            self.label,
            xxhash.xxh3_128_digest(wanted),
            # A hook may read what it does not declare.
            self.source.format == "hook" and self._hashes(*self.source.first()),
        )
        found = _remembered.pop(key, None) or self._read(wanted)
        _remembered[key] = found
        for oldest in list(_remembered)[:-_MOST_REMEMBERED]:
            _remembered.pop(oldest, None)
        return found

    def _read(self, wanted: bytearray) -> Contents:
        calls = self._calls(compress(self.entries(), wanted))
        each: Iterable[tuple[int, int]] = (call() for call in calls)
        if self.feeder.read_image:
            each = track(in_order(calls, DECODERS), "Comparing the images", sum(wanted))
        found = array("Q", (number for pair in each for number in pair))
        if len(found) != 2 * sum(wanted):
            raise self.source.changed()
        table = np.zeros((len(wanted), 2), np.uint64)
        table[np.frombuffer(wanted, bool)] = np.frombuffer(found, np.uint64).reshape(-1, 2)
        return Contents(*table.T)

    def _calls(self, entries: Iterable[Entry]) -> Iterator[Callable[[], tuple[int, int]]]:
        for place, load in entries:
            try:
                row = load()
            except BadInput:
                yield partial(_unreadable, place)
            else:
                yield partial(self._hashes, place, row)

    def _hashes(self, place: str, row: Row) -> tuple[int, int]:
        try:
            feeds = self.feeder.prepare(row, place)
            cells = [self._content(row, column) for column in self._hooked_columns(row)]
            labels = []
            if self.label:
                labels.append(parse_label(cell(row, self.label, place), self.class_ids, place))
        except BadInput:
            return _unreadable(place)
        return identity(feeds, cells), identity([], labels)

    def _hooked_columns(self, row: Row) -> list[str]:
        """The columns that a predict hook may make feeds of: all, unless its code names them."""
        feeder, config = self.feeder, self.feeder.config
        if not config.predict:
            return []
        skipped = {self.label}
        if feeder.pictures and config.image:  # its pixels stand for it
            skipped.add(find_column(row, config.image.column))
        if self._named is None:
            skipped.add(find_column(row, config.group) if config.group else None)
        columns = [c for c in row if c not in skipped and (self._named is None or c in self._named)]
        is_fed = columns or feeder.columns or feeder.pictures or feeder.tokens
        return sorted(columns if is_fed else row, key=lambda column: str(column).casefold())

    @cached_property
    def _named(self) -> set[str] | None:
        assert self.feeder.config.predict
        return columns_read(self.feeder.config.predict, self.feeder.infos)

    def _content(self, row: Row, column: str) -> Any:
        paths = paths_in(row[column]) if column in self.source.file_columns else []
        return [digest_of_file(path) for path in paths] or row[column]


def _unreadable(place: str) -> tuple[int, int]:
    """A bad row repeats no other. It is reported if a part comes to use it."""
    return identity([], [place]), 0
