"""Turn validated overrides into scales and zero points."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantmill.numerics.params import QuantParams, params_from_range
from quantmill.numerics.types import NumberType
from quantmill.overrides.entries import Override


def constant_params(
    entries: Sequence[Override], values: NDArray[Any], default: NumberType
) -> QuantParams:
    """Signed types are symmetric unless the override says otherwise, as in onnxruntime."""
    first = entries[0]
    number_type, axis = first.quant_type or default, first.axis
    others = tuple(other for other in range(values.ndim) if other != axis)

    def stated(key: str, otherwise: Any = None) -> Any:
        given = [getattr(entry, key) for entry in entries]
        if given[0] is None:
            return otherwise
        return given[0] if axis is None else np.broadcast_to(given, values.shape[axis])

    if first.scale is not None:
        return QuantParams(number_type, stated("scale"), stated("zero_point"), axis)
    return params_from_range(
        stated("rmin", values.min(others, initial=0)),
        stated("rmax", values.max(others, initial=0)),
        number_type,
        symmetric=number_type.signed if first.symmetric is None else first.symmetric,
        reduce_range=bool(first.reduce_range),
        axis=axis,
    )


def activation_params(
    entry: Override,
    default: NumberType,
    symmetric: bool,
    calibrated: Callable[[NumberType, bool], tuple[float, float]],
) -> QuantParams:
    """`calibrated` is asked for a range only if the entry leaves a bound open."""
    number_type = entry.quant_type or default
    if entry.scale is not None:
        return QuantParams(number_type, np.asarray(entry.scale), np.asarray(entry.zero_point))
    symmetric = symmetric if entry.symmetric is None else entry.symmetric
    low, high = entry.rmin, entry.rmax
    if low is None or high is None:
        # One stated bound replaces its side only, so the other must not be mirrored first.
        found = calibrated(number_type, symmetric and low is None and high is None)
        low, high = found[0] if low is None else low, found[1] if high is None else high
    return params_from_range(low, high, number_type, symmetric=symmetric)
