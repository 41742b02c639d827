"""Choose the scales and zero points of weights."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantmill.numerics.params import params_from_range
from quantmill.planning.plan import WeightFormat

Floats = NDArray[np.float32]

# x86 without VNNI adds two adjacent u8 x s8 products in 16 bits: 255 * 128 still fits.
PAIR_LIMIT = 128


class Grid(NamedTuple):
    """`[groups, channels, blocks]`. The zero points are floats, for arithmetic."""

    scale: Floats
    zero: Floats


def pair_sums(matrices: NDArray[Any]) -> NDArray[Any]:
    depth = matrices.shape[-1]
    sums: NDArray[Any] = matrices[..., : depth - 1 : 2] + matrices[..., 1::2]
    return sums


def choose_grid(matrices: Floats, weights: WeightFormat) -> Grid:
    number_type = weights.type
    if size := weights.block_size:
        starts = np.arange(0, matrices.shape[-1], size)
        low, high = (reduce.reduceat(matrices, starts, -1) for reduce in (np.minimum, np.maximum))
        params = params_from_range(low, high, number_type, symmetric=number_type.bits > 4)
        return Grid(params.scale, params.zero_point.astype(np.float32))
    reach = _largest(matrices)
    if weights.bounded:  # rounding adds at most one to a pair that is within 127
        reach = np.maximum(reach, _largest(pair_sums(matrices)))
    zero = 0 if number_type.signed else (number_type.max + 1) // 2
    # A channel of zeros takes a scale like the others', which suits its bias.
    reach = np.where(reach > 0, reach, reach.max() / 256 or np.float32(1e-6))
    scale = np.maximum(reach / np.float32(number_type.max - zero), np.finfo(np.float32).tiny)
    return Grid(scale, np.full_like(scale, zero))


def _largest(matrices: Floats) -> Floats:
    highest, lowest = matrices.max(-1, initial=0), matrices.min(-1, initial=0)
    return np.expand_dims(np.maximum(highest, -lowest), -1)


def spread_blocks(per_block: Floats, size: int, depth: int) -> Floats:
    return per_block.repeat(size, axis=-1)[..., :depth] if size else per_block
