"""Round each weight so as to cancel the errors of those before it, on the calibration rows.

Frantar et al., "GPTQ" (2022), in the form of Chee et al., "QuIP" (2023), which needs one
Cholesky factor and no inverse.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from quantmill.fitting.grid import PAIR_LIMIT, Floats, Grid, spread_blocks
from quantmill.planning.plan import WeightFormat

_BLOCK = 48  # columns whose feedback is applied one by one; the rest is one matrix product
_SHRINK = 0.3


class Feedback(NamedTuple):
    order: NDArray[np.intp]  # of the columns; the last is rounded first
    gains: Floats  # [groups, k, j]: how much of column j's error goes to column k, for j > k


def feedback_from(rows: Floats) -> Feedback:
    """`rows` is `[groups, count, depth]`."""
    _, count, depth = rows.shape
    rows = rows / (np.abs(rows[:, :64]).max() or np.float32(1))  # squares must not overflow
    # The strongest columns go first, while most others can still absorb their errors. Pairs
    # stay together for the saturation bound.
    power = np.einsum("gnk,gnk->k", rows, rows)
    pairs = np.argsort(power[: depth - 1 : 2] + power[1::2], kind="stable")
    order = np.arange(depth)
    order[: depth - depth % 2] = (2 * pairs[:, None] + [0, 1]).ravel()
    rows = rows.take(order, axis=2)
    moments = np.stack([group.T @ group for group in rows])
    # Few rows show correlations that are not there, so trust them less.
    diagonal = np.einsum("gkk->gk", moments)
    diagonal *= 1.01 + _SHRINK * depth / count
    diagonal += 1e-3 * np.median(diagonal, axis=1, keepdims=True) + 1e-7 * diagonal.max() + 1e-20
    upper = scipy.linalg.cholesky(moments, overwrite_a=True, check_finite=False)
    upper /= np.einsum("gkk->gk", upper).copy()[..., None]
    return Feedback(order, upper)


def round_compensated(
    matrices: Floats, grid: Grid, feedback: Feedback, weights: WeightFormat
) -> Floats:
    """The codes, as floats, for `[groups, channels, depth]`."""
    order, gains = feedback
    depth = len(order)
    columns = np.ascontiguousarray(matrices.swapaxes(1, 2)).take(order, axis=1)
    errors = np.empty_like(columns)
    scales, zeros = (np.ascontiguousarray(part.transpose(2, 0, 1)) for part in grid)
    least, most = weights.type.limits(symmetric=True)
    lows, highs = least - zeros, most - zeros
    blocks = (order // (weights.block_size or depth)).tolist()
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
            columns[:, k] = codes  # the weights of this column are no longer needed
    codes = columns.take(np.argsort(order), axis=1).swapaxes(1, 2)
    codes += spread_blocks(grid.zero, weights.block_size, depth)
    return codes
