"""Choose a part's rows so that equal ones never lie on both sides, and never count twice."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from quantmill.config.data import Part
from quantmill.data.contents import ContentReader, Contents
from quantmill.data.splits import (
    at_most,
    by_position,
    is_compared_whole,
    is_split,
    ranks_of_part,
    ranks_of_rows,
)

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Selection:
    """Each array has an item for every row of the set."""

    pool: Flags  # the part's rows, before its limit
    limit: int | None = None
    contents: Contents | None = None  # if the rows were compared
    clusters: NDArray[np.uint64] | None = None  # what stays together, if repeats were kept
    repeats: int = 0  # rows that add no distinct sample
    is_whole: bool = False  # all of the set was compared

    def chosen(self) -> bytearray:
        return at_most(self.limit, _as_bytes(self.pool))

    def identities(
        self, chosen: bytearray, read: Callable[[bytearray], Contents]
    ) -> NDArray[np.uint64]:
        """One for each distinct sample among the chosen rows."""
        return np.unique((self.contents or read(chosen)).inputs[_as_flags(chosen)])

    def without(self, seen: NDArray[np.uint64]) -> Self:
        assert self.contents
        return replace(self, pool=self.pool & ~np.isin(self.contents.inputs, seen))


def select(read: ContentReader, part: Part) -> Selection:
    """The first row with some content decides the side of all that repeat it."""
    config, title = read.source.config, read.source.title
    ranks = ranks_of_rows(read.entries(), config, part)
    is_whole = is_compared_whole(config, part, len(ranks))
    compared = bytearray([1]) * len(ranks) if is_whole else by_position(ranks, config, part, title)
    pool = _as_flags(compared)
    if not is_whole and part != "evaluation":
        return Selection(pool)

    contents, rank = read(compared), np.frombuffer(ranks, np.uint64)
    _, firsts, inverse = np.unique(contents.inputs, return_index=True, return_inverse=True)
    first = firsts[inverse]
    is_first = first == np.arange(len(first))
    repeats = int((pool & ~is_first).sum())
    if is_whole and is_split(config, part):
        low, high = ranks_of_part(part, rank[is_first].data, config, title, repeats)
        pool = (low <= rank) & (rank < high)
        # A repeat goes with its first row, unless its own group lies on another side.
        pool = pool[first] & pool if config.group else pool[first]

    selection = Selection(
        pool & is_first, getattr(config.limit, part), contents, None, repeats, is_whole
    )
    # Equal inputs with different labels are separate observations, which a metric needs.
    if part != "calibration" and (contents.labels != contents.labels[first]).any():
        return replace(selection, pool=pool, clusters=rank[first])
    return selection


def _as_flags(flags: bytearray) -> Flags:
    return np.frombuffer(flags, bool)


def _as_bytes(flags: Flags) -> bytearray:
    return bytearray(flags.tobytes())
