"""Round each weight so as to cancel the errors of those before it, on the calibration rows.

Frantar et al., "GPTQ" (2022), in the form of Chee et al., "QuIP" (2023), which needs one
Cholesky factor and no inverse.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from quantmill.calibration.sampling import segment_count
from quantmill.fitting.grid import PAIR_LIMIT, Floats, Grid, spread_blocks
from quantmill.planning.plan import WeightFormat

_BLOCK = 48  # columns whose feedback is applied one by one; the rest is one matrix product
_SHRINK = 0.3
# Added to the Hessian's diagonal, as a share of its mean. With none, errors were parked in channels
# that short texts hardly excite; more than 0.1 gained nothing on unlike inputs.
DAMPING = 0.03


class Segment(NamedTuple):
    """Columns that absorb each other's errors."""

    order: NDArray[np.intp]  # the last is rounded first
    gains: Floats  # [groups, k, j]: how much of column j's error goes to column k, for j > k


Feedback = list[Segment]


def feedback_from(rows: Floats, channels: int) -> Feedback:
    """Changes `rows`: `[groups, count, depth]`, with columns that cycle through `channels`."""
    depth = rows.shape[2]
    rows *= 1 / (np.abs(rows[:, :64]).max() or np.float32(1))  # squares must not overflow
    # The strongest columns go first, while most others can still absorb their errors. Pairs
    # stay together for the saturation bound, and so do the taps of a channel.
    power = np.einsum("gnk,gnk->k", rows, rows)
    firsts = 2 * np.argsort(power[: depth - 1 : 2] + power[1::2], kind="stable")
    count = min(segment_count(depth), channels // 2 or 1)
    orders: list[NDArray[Any]] = [
        (firsts[firsts % channels * count // channels == index, None] + [0, 1]).ravel()
        for index in range(count)
    ]
    orders[-1] = np.append(orders[-1], np.arange(depth - depth % 2, depth))
    return [Segment(order, _gains(rows.take(order, axis=2))) for order in orders if order.size]


def _gains(rows: Floats) -> Floats:
    _, count, depth = rows.shape
    moments = rows.swapaxes(1, 2) @ rows
    # Few rows show correlations that are not there, so trust them less.
    diagonal = np.einsum("gkk->gk", moments)
    diagonal *= 1.01 + _SHRINK * depth / count
    diagonal += DAMPING * diagonal.mean(1, keepdims=True) + 1e-7 * diagonal.max() + 1e-20
    upper: Floats = scipy.linalg.cholesky(moments, overwrite_a=True, check_finite=False)
    upper /= np.einsum("gkk->gk", upper).copy()[..., None]
    return upper


def round_compensated(
    matrices: Floats, grid: Grid, feedback: Feedback, weights: WeightFormat
) -> Floats:
    """The codes, as floats, for `[groups, channels, depth]`."""
    columns = matrices.swapaxes(1, 2).copy()
    for segment in feedback:
        columns[:, segment.order] = _round(columns.take(segment.order, 1), grid, segment, weights)
    codes = columns.swapaxes(1, 2)
    codes += spread_blocks(grid.zero, weights.block_size, codes.shape[2])
    return codes


def _round(columns: Floats, grid: Grid, segment: Segment, weights: WeightFormat) -> Floats:
    """Overwrites the weights, `[groups, depth, channels]`, with their steps from zero."""
    order, gains = segment
    depth = len(order)
    errors = np.empty_like(columns)
    scales, zeros = (np.ascontiguousarray(part.transpose(2, 0, 1)) for part in grid)
    least, most = weights.type.limits(symmetric=True)
    lows, highs = least - zeros, most - zeros
    blocks = (order // weights.block_size).tolist() if weights.block_size else [0] * depth
    for stop in range(depth, 0, -_BLOCK):
        start = max(0, stop - _BLOCK)
        targets = gains[:, start:stop, stop:] @ errors[:, stop:]
        targets += columns[:, start:stop]
        for k in range(stop - 1, start - 1, -1):
            block = blocks[k]
            codes = (gains[:, k : k + 1, k + 1 : stop] @ errors[:, k + 1 : stop])[:, 0]
            codes += targets[:, k - start]
            codes /= scales[block]
            np.rint(codes, out=codes)
            if weights.bounded and k % 2 == 0 and k + 1 < depth:
                np.minimum(codes, PAIR_LIMIT - columns[:, k + 1], out=codes)
                np.maximum(codes, -PAIR_LIMIT - columns[:, k + 1], out=codes)
            np.minimum(codes, highs[block], out=codes)
            np.maximum(codes, lows[block], out=codes)
            np.subtract(columns[:, k], codes * scales[block], out=errors[:, k])
            columns[:, k] = codes
    return columns
