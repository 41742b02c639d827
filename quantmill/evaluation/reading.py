"""Work out what each output is. Its values are evidence; its name can only add checks."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from quantmill.config.metrics import Kind, OutputConfig
from quantmill.data.tensors import Array, fixed_length
from quantmill.errors import BadInput
from quantmill.evaluation.outputs import NARROW, WIDEST_EMBEDDING, Pass, is_single_column
from quantmill.evaluation.records import OutputReading
from quantmill.graph.records import TensorInfo

_EMBEDDING = re.compile(r"embed|hidden|pool|feature|encoding", re.IGNORECASE)
_NARROWEST_EMBEDDING = 32
_WIDEST_LOGITS = 20  # a row with a greater standard deviation is no input to a softmax
_FEW_TRACKS = 8  # on the second of three axes, as in [rows, classes, frames]
_FEWEST_PATCHES, _NARROWEST_PATCH = 16, 128  # a small encoder has 50 of 192
_COMMON_SHARE = 0.05  # of the variance that independent columns would have in common
_SMOOTH = 0.7  # the correlation of neighbouring columns; about 0.4 among ImageNet's classes
_MASKED = 1e4  # masks put such numbers in place of minus infinity
_ROWS_STUDIED = 256  # tokens or pixels, of each run


def read_output(
    info: TensorInfo, stated: OutputConfig, passes: Sequence[Pass], lengths: Collection[int] = ()
) -> OutputReading:
    """`lengths` are those of the inputs' dynamic axes in the first pass."""
    seen = [each.outputs[info.name] for each in passes]
    first = seen[0]
    if stated.axis is not None and not -first.ndim <= stated.axis < first.ndim:
        raise BadInput(f"outputs.{info.name}.axis is {stated.axis}, but its rank is {first.ndim}.")
    token_axis = _token_axis(info, passes)
    if first.dtype.kind != "f":
        if stated.kind not in (None, "labels") and first.dtype.kind not in "iu":
            raise BadInput(f"outputs.{info.name} holds no numbers, so its kind must be labels.")
        return OutputReading(name=info.name, kind=stated.kind or "labels", token_axis=token_axis)

    axis = _likely_axis(seen, token_axis) if stated.axis is None else stated.axis
    axis = axis % first.ndim - first.ndim
    rows = [_some_rows(array, axis) for array in seen if array.size]
    positions = () if stated.axis is not None else _positions(info, first, lengths)
    is_single = is_single_column(first, axis)
    in_unit_range = all(np.all((x >= 0) & (x <= 1)) for x in seen)
    is_softmax = not is_single and in_unit_range and _sum_to_one(rows)
    is_log_softmax = not is_single and all(np.all(x <= 0) for x in rows)
    is_log_softmax = is_log_softmax and _sum_to_one([np.exp(x) for x in rows])

    is_vocabulary = first.shape[axis] > WIDEST_EMBEDDING

    kinds: list[Kind]
    is_pooled = False
    if stated.kind:
        kinds = [stated.kind]
    elif is_single or not rows:
        kinds = ["values"]
    elif is_softmax or is_log_softmax:
        # Shares that hardly move between samples would hide any error from KL.
        are_shares = is_softmax and first.shape[axis] < NARROW and not _is_decisive(rows)
        kinds = ["logits", "values"] if are_shares else ["logits"]
    else:
        is_sequence = token_axis is not None or (axis == -1 and _holds_patches(first))
        kinds = _possible_kinds(rows, first.ndim == 2 or is_sequence, in_unit_range)
        is_pooled = "embedding" in kinds and is_sequence
        kinds = _with_hint(kinds, info.name, in_unit_range)
    return OutputReading(
        name=info.name,
        kind=kinds[0],
        also=tuple(kinds[1:]),
        stated=bool(stated.kind),
        axis=axis,
        token_axis=token_axis,
        positions=positions,
        single_column=first.shape[axis] == 1 or (axis in positions and first.ndim == 1),
        decisive=in_unit_range and _is_decisive(rows),
        probabilities=in_unit_range and (is_single or is_softmax),
        pooled=is_pooled,
        vocabulary=is_vocabulary,
        exclusive=is_softmax or is_log_softmax or is_vocabulary,
    )


def _likely_axis(seen: list[Array], token_axis: int | None) -> int:
    """Where the classes or features lie: first in a picture or a track, and otherwise last."""
    shape = seen[0].shape
    if len(shape) > 3:
        return 1 if shape[-1] >= shape[1] else -1
    if len(shape) < 3 or token_axis or not (1 < shape[1] <= _FEW_TRACKS and shape[2] >= NARROW):
        return -1
    rows = [_some_rows(array, -1) for array in seen if array.size]
    is_last = not rows or _sum_to_one(rows) or "logits" in _possible_kinds(rows, False, False)
    return -1 if is_last else 1


def _holds_patches(array: Array) -> bool:
    """Is it like what an encoder makes of a picture or a sound? A detector's rows have one sign."""
    if array.ndim != 3 or array.shape[1] < _FEWEST_PATCHES or array.shape[2] < _NARROWEST_PATCH:
        return False
    return bool(((array < 0).any(2) & (array > 0).any(2)).all())


def _positions(info: TensorInfo, array: Array, lengths: Collection[int]) -> tuple[int, ...]:
    return tuple(
        axis - array.ndim
        for axis, length in enumerate(array.shape)
        if length in lengths and fixed_length(info, axis) is None
    )


def _is_decisive(rows: list[Array]) -> bool:
    """Scores of only 0 and 1 have the greatest variance that their mean allows."""
    if not rows:
        return False
    is_regular = len({x.shape[1] for x in rows}) == 1
    scores = np.concatenate(rows if is_regular else [x.ravel() for x in rows])
    means = scores.mean(0)
    return bool(scores.var(0).sum() > 0.5 * np.sum(means * (1 - means)))


def _some_rows(array: Array, axis: int) -> Array:
    """[rows, columns]"""
    rows = np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])
    return rows[:: math.ceil(len(rows) / _ROWS_STUDIED)]


def _sum_to_one(rows: list[Array]) -> bool:
    return all(np.allclose(x.sum(1), 1, atol=2e-3) for x in rows)


@np.errstate(all="ignore")
def _possible_kinds(rows: list[Array], is_flat: bool, in_unit_range: bool) -> list[Kind]:
    """All that the values leave open. `is_flat`: there is one row for each sample or token."""
    if in_unit_range:
        return ["values"]
    width = rows[0].shape[1]
    known = [np.where((x > -_MASKED) | (x == x.max(1, keepdims=True)), x, np.nan) for x in rows]
    known = [x[~np.isnan(x).all(1)].astype(np.float64) for x in known]
    deviations = np.concatenate([np.nanstd(x, 1) for x in known])
    leads = np.concatenate([np.nanmax(x, 1) - np.nanmean(x, 1) for x in known])
    could_be_logits = any((x < 0).any() for x in rows) and deviations.mean() <= _WIDEST_LOGITS
    if width < NARROW:
        if could_be_logits and _are_log_odds(rows, leads):
            return ["logits"]
        # Unlike a picture's colours, a pixel's classes differ by enough to decide something.
        decides = is_flat or np.median(leads) >= 1
        kinds: list[Kind] = ["values", "logits"] if could_be_logits and decides else ["values"]
    elif _is_smooth(rows):  # a curve, such as a spectrum or a forecast
        return ["values"]
    elif could_be_logits and _picks_one_of_many(rows, leads, deviations):
        return ["logits"]
    else:
        kinds = ["values"]
    is_vector = is_flat and _NARROWEST_EMBEDDING <= width <= WIDEST_EMBEDDING
    return [*kinds, "embedding"] if is_vector else kinds


def _are_log_odds(rows: list[Array], leads: Array) -> bool:
    """Training through a softmax moves no row's sum, so the columns vary against each other."""
    if len({x.shape[1] for x in rows}) > 1:
        return False
    every = np.concatenate(rows, dtype=np.float64)
    is_opposed = every.sum(1).var() < _COMMON_SHARE * every.var(0).sum()
    return bool(is_opposed and np.median(leads) >= 1 and len(np.unique(every.argmax(1))) > 1)


def _is_smooth(rows: list[Array]) -> bool:
    if rows[0].shape[1] > WIDEST_EMBEDDING:  # a vocabulary is sorted by frequency
        return False
    steps = np.concatenate([np.diff(x, axis=1).var(1) / x.var(1) for x in rows])
    return bool(np.median(steps) < 2 * (1 - _SMOOTH))


def _picks_one_of_many(rows: list[Array], leads: Array, deviations: Array) -> bool:
    """Does one column stand out of each row further than chance would, and not always the same?"""
    width = rows[0].shape[1]
    by_chance = math.sqrt(2 * math.log(width))  # the greatest of that many normal values
    stands_out = np.median(leads / deviations) > by_chance or width > WIDEST_EMBEDDING
    is_confident = np.median(leads) > math.log(width) - 1
    _, wins = np.unique(np.concatenate([x.argmax(1) for x in rows]), return_counts=True)
    return bool(stands_out and is_confident and wins.max() <= 0.8 * wins.sum())


def _with_hint(kinds: list[Kind], name: str, in_unit_range: bool) -> list[Kind]:
    hint: list[Kind] = []
    if "logit" in name.lower():
        hint = [] if in_unit_range else ["logits"]
    elif _EMBEDDING.search(name):
        hint = ["embedding", "values"]
    return list(dict.fromkeys(hint + kinds))


def _token_axis(info: TensorInfo, passes: Sequence[Pass]) -> int | None:
    rank = passes[0].outputs[info.name].ndim
    if rank < 2:
        return None
    if rank == 2:  # its width may equal a fixed number of tokens by accident
        is_fixed = bool(info.shape) and isinstance((info.shape or ())[-1], int)
        if is_fixed and not re.search("start|end", info.name):
            return None
    for each in passes:
        tokens = each.tokens if each.mask is None else each.mask
        if tokens is None or each.outputs[info.name].shape[:2] != tokens.shape:
            return None
    return 1
