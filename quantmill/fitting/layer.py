"""Fit one layer: its integer weights, and what its bias must change by."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from quantmill.calibration.statistics import Statistics
from quantmill.fitting.grid import PAIR_LIMIT, Floats, Grid, choose_grid, pair_sums, spread_blocks
from quantmill.graph.values import constant_array
from quantmill.numerics.linear import round_to
from quantmill.numerics.types import NumberType
from quantmill.planning.plan import Layer
from quantmill.transforms.rotation import rotate

if TYPE_CHECKING:
    from quantmill.fitting.compensation import Feedback

# Weights are fitted a slab of channels at a time, so that no float copy of them is ever whole.
_NEAREST_SLAB, _COMPENSATED_SLAB = 1 << 18, 1 << 22


@dataclass(frozen=True)
class Fitted:
    codes: NDArray[Any]  # in the weight's shape
    scale: Floats  # [channels, blocks]
    zero: Floats
    bias_change: Floats  # [channels]
    noise: float  # the power of the weights' error over that of the weights


@dataclass(frozen=True)
class Inputs:
    """What the products that read one tensor know of it, after smoothing."""

    mean: Floats | None = None  # [groups, depth]
    feedback: "Feedback | None" = None


def study_inputs(layer: Layer, statistics: Statistics | None) -> Inputs:
    product = layer.product
    if not (product and statistics and (layer.format.compensated or layer.corrects_bias)):
        return Inputs()

    def smoothed(values: Floats) -> Floats:
        if smoothing := layer.smoothing:
            values -= product.spread(smoothing.shift)[:, None]
            values /= product.spread(smoothing.scale)[:, None]
        return rotate(values) if smoothing and smoothing.rotates else values

    if not layer.format.compensated:
        mean = smoothed(product.spread(statistics.means[product.input_key])[:, None])[:, 0]
        return Inputs(mean if np.isfinite(mean).all() else None)
    from quantmill.fitting.compensation import feedback_from  # scipy is slow to import

    rows = smoothed(statistics.rows[product.input_key].read())
    mean = rows.mean(1)
    if not np.isfinite(mean).all():
        return Inputs()
    if layer.corrects_bias:
        rows -= mean[:, None]  # the bias takes care of the mean, so the rounding need not
    feedback = feedback_from(rows, product.input_channels // product.layout.groups)
    return Inputs(mean if layer.corrects_bias else None, feedback)


def fit_layer(layer: Layer, inputs: Inputs) -> Fitted:
    weight, weights, product = constant_array(layer.weight), layer.format, layer.product
    assert weight is not None
    matrices = layer.layout.to_matrices(weight)
    groups, channels, depth = matrices.shape
    size = _COMPENSATED_SLAB if inputs.feedback else _NEAREST_SLAB
    step = max(64, size // (groups * depth))
    slabs = [np.s_[:, start : start + step] for start in range(0, channels, step)]
    change = np.zeros((groups, channels), np.float32)
    factor = None
    if product and layer.smoothing:
        factor = product.spread(layer.smoothing.scale)[:, None]
        if layer.smoothing.shifts:
            change += (matrices @ product.spread(layer.smoothing.shift)[..., None])[..., 0]

    def read(slab: Any) -> Floats:
        part: Floats = matrices[slab]
        part = part if factor is None else part * factor
        return rotate(part) if layer.smoothing and layer.smoothing.rotates else part

    grid_for = _grids(layer, slabs, read)
    codes = np.empty_like(matrices, weights.type.dtype, subok=False)
    grids, noise, power = [], 0.0, 0.0
    for slab in slabs:
        part = read(slab)
        grids.append(grid := grid_for(slab, part))
        scale, zero = (spread_blocks(values, weights.block_size, depth) for values in grid)
        if inputs.feedback:
            from quantmill.fitting.compensation import round_compensated

            codes[slab] = round_compensated(part, grid, inputs.feedback, weights)
        else:
            codes[slab] = round_to(part / scale, zero, weights.type)
        # Without a bias to correct, a few channels are enough to judge the noise by.
        seen = np.s_[:, : 4 if inputs.mean is None else None]
        error = codes[slab][seen].astype(np.float32)
        if zero.any():
            error -= zero[seen]
        error *= scale[seen]
        error -= part[seen]
        if inputs.mean is not None:
            change[slab] -= (error @ inputs.mean[..., None])[..., 0]
        noise += float(np.square(error[:, :4], dtype=np.float64).sum())
        power += float(np.square(part[:, :4], dtype=np.float64).sum())
    scale, zero = (
        np.concatenate(parts, 1).reshape(groups * channels, -1)
        for parts in zip(*grids, strict=True)
    )
    fitted = Fitted(
        layer.layout.from_matrices(codes), scale, zero, change.ravel(), noise / (power or 1)
    )
    return _unsigned_if_unsafe(fitted, codes) if layer.pinned and weights.bounded else fitted


def _grids(
    layer: Layer, slabs: list[Any], read: Callable[[Any], Floats]
) -> Callable[[Any, Floats], Grid]:
    """A slab's grid is its own, unless an override or a scale for the whole tensor fixes it."""
    weights, layout = layer.format, layer.layout
    if layer.pinned:
        fixed = Grid(layer.pinned.scale, layer.pinned.zero_point.astype(np.float32))
    elif weights.per_channel or weights.block_size:
        return lambda _, part: choose_grid(part, weights)
    else:
        own = [choose_grid(read(slab), weights) for slab in slabs]
        fixed = Grid(max(grid.scale.max() for grid in own), own[0].zero.max())
    scale, zero = (
        np.broadcast_to(part, layout.channels).reshape(layout.groups, -1, 1) for part in fixed
    )
    return lambda slab, _: Grid(scale[slab], zero[slab])


def _unsigned_if_unsafe(fitted: Fitted, matrices: NDArray[Any]) -> Fitted:
    """Overridden weights keep their values exactly; as uint8 they cannot saturate."""
    if np.abs(pair_sums(matrices.astype(np.int16))).max(initial=0) <= PAIR_LIMIT:
        return fitted
    codes = (fitted.codes.astype(np.int16) + 128).astype(NumberType.UINT8.dtype)
    return replace(fitted, codes=codes, zero=fitted.zero + 128)
