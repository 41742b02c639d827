"""Scales and zero points, and how they follow from a range."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quantmill.numerics.linear import (
    broadcast_along,
    dequantize_linear,
    quantize_linear,
    round_to,
)
from quantmill.numerics.types import NumberType

_FLOAT32 = np.finfo(np.float32)


@dataclass(frozen=True, eq=False)
class QuantParams:
    """`real = scale * (code - zero_point)`. Parameters with equal contents are equal."""

    type: NumberType
    scale: NDArray[np.float32]
    zero_point: NDArray[Any]  # the scale's shape, in `type.dtype`
    axis: int | None = None
    block_size: int = 0

    def __post_init__(self) -> None:
        scale = np.asarray(self.scale, np.float32)
        zero_point = np.asarray(self.zero_point).astype(self.type.dtype, copy=False)
        if zero_point.shape != scale.shape:
            zero_point = np.broadcast_to(zero_point, scale.shape).copy()
        object.__setattr__(self, "scale", scale)
        object.__setattr__(self, "zero_point", zero_point)

    def quantize(self, x: ArrayLike, *, saturate: bool = True) -> NDArray[Any]:
        axis, block_size = self.axis or 0, self.block_size
        if self.type is not NumberType.INT32:
            return quantize_linear(
                x, self.scale, self.zero_point, axis=axis, block_size=block_size, saturate=saturate
            )
        steps = np.array(x, np.float64)  # float32 cannot hold every int32
        steps /= broadcast_along(self.scale, steps.shape, axis, block_size)
        offset = broadcast_along(self.zero_point, steps.shape, axis, block_size)
        return round_to(steps, offset, self.type)

    def dequantize(self, q: ArrayLike) -> NDArray[np.float32]:
        return dequantize_linear(
            q, self.scale, self.zero_point, axis=self.axis or 0, block_size=self.block_size
        )

    def _contents(self) -> tuple[object, ...]:
        layout = self.type, self.axis, self.block_size, self.scale.shape
        return *layout, self.scale.tobytes(), self.zero_point.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QuantParams) and self._contents() == other._contents()

    def __hash__(self) -> int:
        return hash(self._contents())


def params_from_range(
    rmin: ArrayLike,
    rmax: ArrayLike,
    type: NumberType,
    *,
    symmetric: bool = False,
    reduce_range: bool = False,
    axis: int | None = None,
    block_size: int = 0,
) -> QuantParams:
    """Parameters that cover each `[rmin, rmax]`, widened to include zero.

    A range of only zero gets scale 1, NaN counts as zero, and an infinite bound as float32's
    largest. Float8 is always symmetric.
    """
    low = np.clip(np.fmin(np.asarray(rmin, np.float64), 0), float(_FLOAT32.min), None)
    high = np.clip(np.fmax(np.asarray(rmax, np.float64), 0), None, float(_FLOAT32.max))
    symmetric = symmetric or type.is_float8
    if symmetric:
        high = np.maximum(high, -low)
        low = -high
    first, last = type.limits(symmetric=symmetric, reduce_range=reduce_range)
    scale = np.where(high > low, np.maximum((high - low) / (last - first), _FLOAT32.tiny), 1)
    if symmetric:
        zero_point = np.full(scale.shape, round((first + last) / 2))
    else:
        zero_point = np.where(high > low, np.clip(np.rint(first - low / scale), first, last), 0)
    return QuantParams(type, scale.astype(np.float32), zero_point, axis, block_size)
