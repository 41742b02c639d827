"""ONNX's QuantizeLinear and DequantizeLinear, bit for bit as onnxruntime computes them."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, NDArray

from quantmill.numerics.types import NumberType


def quantize_linear(
    x: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Any = None,
    saturate: bool = True,
) -> NDArray[Any]:
    """Quantize `x` per tensor, per slice along `axis`, or per block of `block_size` along it.

    The result has the zero point's type, or else `output_dtype` (a name, a numpy dtype or an
    ONNX code), or else uint8. `saturate` matters only to float8. NaN becomes an integer type's
    minimum.
    """
    number_type = _result_type(zero_point, output_dtype)
    if number_type is NumberType.INT32:
        raise ValueError("QuantizeLinear cannot produce int32")
    x = np.asarray(x, np.float32)
    step, offset = _spread(x.shape, scale, zero_point, number_type, axis, block_size)
    with np.errstate(over="ignore", invalid="ignore"):
        return round_to(np.asarray(x / step), offset, number_type, saturate=saturate)


def dequantize_linear(
    q: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
) -> NDArray[Any]:
    """`(q - zero_point) * scale`, as float32, or in the scale's type if that has 16 bits."""
    q, scale = np.asarray(q), np.asarray(scale)
    number_type = _result_type(zero_point, q.dtype)
    step, offset = _spread(q.shape, scale, zero_point, number_type, axis, block_size)
    result = q.astype(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        result -= offset
        result *= step
        is_half = scale.dtype.name in ("float16", "bfloat16")
        return result.astype(scale.dtype) if is_half else result


def round_to(
    steps: NDArray[Any], offset: NDArray[Any], number_type: NumberType, *, saturate: bool = True
) -> NDArray[Any]:
    """Turn values that were divided by their scale into codes. Overwrites `steps`."""
    if not number_type.is_float8:
        np.rint(steps, out=steps)
        steps += offset
        # Clamp before the cast, which would wrap. fmax also sends NaN to the minimum.
        np.fmax(steps, number_type.min, out=steps)
        np.minimum(steps, number_type.max, out=steps)
    elif saturate:
        np.clip(steps, number_type.min, number_type.max, out=steps)
    return steps.astype(number_type.dtype)


def _result_type(zero_point: ArrayLike | None, stated: Any) -> NumberType:
    if not hasattr(zero_point, "dtype"):  # absent, or plain numbers, which have no type
        return NumberType.UINT8 if stated is None else NumberType.of(stated)
    own = NumberType.of(np.asarray(zero_point).dtype)
    if stated is not None and NumberType.of(stated) is not own:
        raise ValueError(f"the zero point is {own}, but the values are {NumberType.of(stated)}")
    return own


def _spread(
    shape: tuple[int, ...],
    scale: ArrayLike,
    zero_point: ArrayLike | None,
    number_type: NumberType,
    axis: int,
    block_size: int,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Check the parameters, and lay them out as float32 to broadcast against `shape`."""
    step = np.asarray(scale, np.float32)
    if not np.all(np.isfinite(step) & (step > 0)):
        raise ValueError("every scale must be finite and positive")
    step_laid_out = broadcast_along(step, shape, axis, block_size)
    if zero_point is None:
        return step_laid_out, np.zeros((), np.float32)
    offset = np.asarray(zero_point).astype(np.float32)
    if offset.shape != step.shape and not offset.size == step.size == 1:
        raise ValueError(f"the zero point has shape {offset.shape}, but the scale {step.shape}")
    if number_type.is_float8 and offset.any():
        raise ValueError(f"a {number_type} zero point must be 0")
    if np.any(offset != np.clip(np.rint(offset), number_type.min, number_type.max)):
        raise ValueError(f"the zero point is not a value of {number_type}")
    return step_laid_out, broadcast_along(offset, shape, axis, block_size)


def broadcast_along(
    values: NDArray[Any], shape: tuple[int, ...], axis: int, block_size: int = 0
) -> NDArray[Any]:
    """Lay out one value per tensor, slice or block so that it broadcasts against `shape`."""
    if block_size < 0:
        raise ValueError("block_size cannot be negative")
    if values.size == 1 and values.ndim <= 1 and not block_size:
        return values.reshape(())
    axis = normalize_axis_index(axis, len(shape))
    length = shape[axis]
    expected = (length,)
    blocked = (*shape[:axis], -(-length // (block_size or 1)), *shape[axis + 1 :])
    if values.shape != (blocked if block_size else expected):
        raise ValueError(
            f"parameters of shape {values.shape} do not fit axis {axis} of shape {shape}: "
            f"expected {blocked if block_size else expected}"
        )
    if block_size:
        return values.take(np.arange(length) // block_size, axis)
    return values.reshape(length, *[1] * (len(shape) - axis - 1))
