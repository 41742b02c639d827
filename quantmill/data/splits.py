"""Which rows of a set belong to a part.

Every row, or every group, draws a fixed pseudo-random rank; each part is a range of ranks.
This module knows rows only by position, and imports nothing heavy.
"""

import heapq
from array import array
from collections.abc import Iterable, Sequence
from itertools import compress

from xxhash import xxh3_64_intdigest

from quantmill.config.data import DataConfig, Part
from quantmill.data.rows import Entry, Row, cell
from quantmill.errors import BadInput

MIN_HELD_OUT = 32
_MIN_KEPT = 8
_MAX_KEPT = 512  # for calibration and search; further rows do more good in evaluation
_KEPT_TO_SHARE = 256  # with fewer, search uses the calibration rows
# A limit is there to save time, so a set is not read whole if it has this many times more rows,
_MOST_ROWS_PER_USED = 4
# unless that takes only a few seconds.
_FEW_ROWS, _FEW_FILES = 50_000, 512
_SPLIT_SEED, _LIMIT_SEED = 0, 1
_END = 1 << 64


def is_split(config: DataConfig, part: Part) -> bool:
    return config.source(part) == config.single_set and config.holdout != 0


def separate_parts(config: DataConfig) -> list[Part]:
    """The parts that have sets of their own, which may overlap with evaluation's."""
    parts: list[Part] = [] if config.single_set else ["calibration"]
    has_own_rows = config.search or (parts and config.limit.search != config.limit.calibration)
    return [*parts, "search"] if has_own_rows else parts


def split_parts(config: DataConfig) -> list[Part]:
    """The parts that come from the same set as evaluation."""
    parts: list[Part] = ["calibration", "search"]
    return [part for part in parts if is_split(config, part)]


def is_compared_whole(config: DataConfig, part: Part, count: int) -> bool:
    """Whether all `count` rows of the set are searched for repeats before the part is drawn."""
    if part != "evaluation" and not is_split(config, part):
        return False
    limit = config.limit.evaluation
    few = _FEW_FILES if config.image or config.predict else _FEW_ROWS
    return limit is None or count <= max(few, _MOST_ROWS_PER_USED * limit)


def group_of(row: Row, column: str, place: str) -> str:
    value = cell(row, column, place)
    if value is None or not (group := str(value).strip()):
        raise BadInput(f"{place} has no {column}. Every row needs a group.")
    return group


def ranks_of_rows(entries: Iterable[Entry], config: DataConfig, part: Part) -> "array[int]":
    """Rows of one group share a rank."""
    group = config.group if part == "evaluation" or is_split(config, part) else None
    ranks = array("Q")
    for index, (place, load) in enumerate(entries):
        key = group_of(load(), group, place) if group else str(index)
        ranks.append(xxh3_64_intdigest(key.encode(errors="replace"), _SPLIT_SEED))
    return ranks


def by_position(ranks: Sequence[int], config: DataConfig, part: Part, title: str) -> bytearray:
    """One flag for each row of the set, as if none were a repeat."""
    low, high = ranks_of_part(part, ranks, config, title) if is_split(config, part) else (0, _END)
    return at_most(getattr(config.limit, part), bytearray(low <= rank < high for rank in ranks))


def repeats_note(repeats: int) -> str:
    """Follows a count of samples in a message."""
    if not repeats:
        return ""
    return f" ({repeats} more rows are repeats: they feed the model what another row does)"


def at_most(limit: int | None, chosen: bytearray) -> bytearray:
    """A fixed random draw, and not the first rows: a set is often sorted by class."""
    if limit is None or limit >= sum(chosen):
        return chosen
    drawn = bytearray(len(chosen))
    for index in heapq.nsmallest(limit, compress(range(len(chosen)), chosen), key=_draw):
        drawn[index] = 1
    return drawn


def _draw(index: int) -> int:
    return xxh3_64_intdigest(str(index).encode(), _LIMIT_SEED)


def ranks_of_part(
    part: Part, ranks: Sequence[int], config: DataConfig, title: str, repeats: int = 0
) -> tuple[int, int]:
    """The part's range. `ranks` are those of the distinct rows; `repeats` counts the others."""
    count, needed = len(ranks), MIN_HELD_OUT + _MIN_KEPT
    if config.holdout is not None:
        kept = count - round(count * config.holdout)
    elif count >= needed:
        kept = min(count // 2, count - MIN_HELD_OUT, _MAX_KEPT)
    elif part == "evaluation":
        raise BadInput(
            f"{title} has {count} samples{repeats_note(repeats)}. Checking a model needs at "
            f"least {needed}: {MIN_HELD_OUT} held out and {_MIN_KEPT} to calibrate on. "
            "Add distinct samples, or skip the check with --no-check."
        )
    else:
        kept = count // 2
    held_from = _boundary(ranks, kept)
    if held_from == _END and config.group:
        raise BadInput(
            f"{title} cannot be split: it has too few groups of {config.group} among its "
            f"{count} samples{repeats_note(repeats)}. Add groups, or remove data.group."
        )
    if part == "evaluation":
        return held_from, _END
    is_shared = kept >= _KEPT_TO_SHARE and config.search is None
    search_from = _boundary(ranks, kept // 2) if is_shared else held_from
    if part == "calibration" or search_from == held_from:
        return 0, search_from
    return search_from, held_from


def _boundary(ranks: Sequence[int], count: int) -> int:
    """The rank below which lie `count` rows, as far as whole groups allow, and at least one."""
    lowest = heapq.nsmallest(count + 1, ranks)
    if len(lowest) <= count:
        return _END
    if lowest[-1] > lowest[0]:
        return lowest[-1]
    return min((rank for rank in ranks if rank > lowest[0]), default=_END)
