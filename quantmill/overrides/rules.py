"""The rules that one tensor's overrides must meet."""

from collections.abc import Iterator, Sequence

import numpy as np

from quantmill.errors import did_you_mean
from quantmill.graph.records import OriginalTensor
from quantmill.numerics.types import NumberType
from quantmill.overrides.entries import Override, is_per_channel, place_of

_FLOAT32 = np.finfo(np.float32)
_SMALLEST, _LARGEST = float(_FLOAT32.smallest_subnormal), float(_FLOAT32.max)
_SET_BY_FIRST = ("quant_type", "axis", "symmetric", "reduce_range")


def tensor_problems(
    name: str, entries: Sequence[Override], tensor: OriginalTensor, default_type: NumberType
) -> Iterator[str]:
    if not entries:
        return
    own_type = entries[0].quant_type or default_type
    per_channel = is_per_channel(entries)
    for index, entry in enumerate(entries):
        place = place_of(name, index, len(entries))
        problems = [*_value_problems(entry, own_type), *_kind_problems(entry, tensor)]
        if per_channel and tensor.kind == "weight":
            problems += _channel_problems(entry, entries[0], len(tensor.shape or ()))
        yield from (f"{place}: {problem}" for problem in problems)
        if entry.convert is not None and tensor.kind == "activation":
            problems = list(_convert_problems(entry.convert, own_type, tensor))
            yield from (f"{place}, convert: {problem}" for problem in problems)
    if per_channel:
        yield from (f"{name}: {problem}" for problem in _axis_problems(entries, tensor))


def _value_problems(entry: Override, number_type: NumberType) -> Iterator[str]:
    stated = entry.stated()
    if (entry.scale is None) != (entry.zero_point is None):
        yield "scale and zero_point come together; give both or neither"
    elif entry.scale is not None:
        clashing = [key for key in ("symmetric", "reduce_range", "rmin", "rmax") if key in stated]
        if clashing:
            yield f"scale and zero_point are final, so remove {' and '.join(clashing)}"
    if entry.scale is not None and not _SMALLEST <= entry.scale <= _LARGEST:
        yield f"scale {entry.scale} must be finite and positive as a float32"
    if number_type.is_float8:
        if entry.zero_point:
            yield f"zero_point {entry.zero_point} must be 0 for {number_type}"
        if entry.reduce_range or entry.symmetric is False:
            yield f"{number_type} is always symmetric, with its full range; remove that setting"
    elif not number_type.min <= (entry.zero_point or 0) <= number_type.max:
        limits = f"{number_type.min} to {number_type.max}"
        yield f"zero_point {entry.zero_point} is outside {number_type} ({limits})"
    for key in ("rmin", "rmax"):
        if not abs(stated.get(key, 0)) <= _LARGEST:
            yield f"{key} {stated[key]} must be finite as a float32"
    if entry.rmin is not None and entry.rmax is not None and entry.rmin > entry.rmax:
        yield f"rmin {entry.rmin} is above rmax {entry.rmax}"


def _kind_problems(entry: Override, tensor: OriginalTensor) -> Iterator[str]:
    if tensor.kind == "activation" and entry.reduce_range is not None:
        yield "reduce_range applies only to weights, and this is an activation"
    if tensor.kind == "weight" and entry.convert is not None:
        yield "convert applies only to activations, and this is a weight"


def _convert_problems(
    convert: Override, own_type: NumberType, tensor: OriginalTensor
) -> Iterator[str]:
    if convert.quant_type is None:
        yield "needs a quant_type"
    elif convert.quant_type is own_type:
        yield f"quant_type must differ from the tensor's own, {own_type}"
    yield from _value_problems(convert, convert.quant_type or own_type)
    for node in convert.recv_nodes or ():
        if node not in tensor.consumers:
            readers = f" Its readers are: {', '.join(tensor.consumers[:8]) or 'none'}."
            hint = did_you_mean(node, tensor.consumers) or readers
            yield f"recv_nodes names {node}, which does not read this tensor.{hint}"


def _axis_problems(entries: Sequence[Override], tensor: OriginalTensor) -> Iterator[str]:
    axis, shape = entries[0].axis, tensor.shape or ()
    if tensor.kind != "weight":
        yield "only weights take per-channel overrides; give one entry, without axis"
    elif axis is None:
        yield "the first of several entries must state axis"
    elif not -len(shape) <= axis < len(shape):
        yield f"axis {axis} is outside a tensor of shape {list(shape)}"
    elif len(entries) not in (1, shape[axis]):
        yield f"has {len(entries)} entries, but axis {axis} needs 1 or {shape[axis]}"


def _channel_problems(entry: Override, first: Override, rank: int) -> Iterator[str]:
    for key in _SET_BY_FIRST:
        value, expected = getattr(entry, key), getattr(first, key)
        spellings = [expected]
        if key == "axis" and expected is not None:
            spellings.append(expected + rank if expected < 0 else expected - rank)
        if value is not None and value not in spellings:
            other = "does not state it" if expected is None else f"has {expected}"
            yield f"{key} is {value}, but channel 0 {other}; channel 0 sets it for all"
    if (entry.scale is None) != (first.scale is None):
        yield "either every channel has scale and zero_point, or none has"
    if (entry.rmin is None) != (entry.rmax is None):
        yield "a per-channel entry needs both rmin and rmax, or neither"
    elif (entry.rmin is None) != (first.rmin is None):
        yield "either every channel has rmin and rmax, or none has"
