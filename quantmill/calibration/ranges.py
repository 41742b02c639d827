"""Range estimators: cheap functions of a histogram."""

import numpy as np
from numpy.typing import NDArray

from quantmill.calibration.histogram import Observed
from quantmill.config.recipe import RangeMethod
from quantmill.numerics.params import QuantParams

Floats = NDArray[np.float64]

_FRACTIONS = np.geomspace(1, 1 / 16, 48)  # of each bound, as candidates to clip at


def estimate_range(
    seen: Observed, method: RangeMethod, *, levels: int, symmetric: bool, percentile: float
) -> tuple[float, float]:
    """The range to spread `levels` codes over."""
    values, counts = seen.distribution()
    # Zero is always exact, and after a Relu so common that it would drown the rest.
    values, counts = values[values != 0], counts[values != 0]
    if method == "minmax" or not values.size:
        return seen.low, seen.high
    if method == "percentile":
        return _percentile(seen, values, counts, percentile)
    bound = max(-seen.low, seen.high)
    low, high = (-bound, bound) if symmetric else (seen.low, seen.high)
    if method == "entropy":
        return _least_divergence(values, counts, low, high, levels)
    return _least_squared_error(values, counts, low, high, levels, symmetric)


def _percentile(
    seen: Observed, values: Floats, counts: Floats, percentile: float
) -> tuple[float, float]:
    share = np.cumsum(counts) / counts.sum()
    tail = (1 - percentile / 100) / (2 if seen.low < 0 < seen.high else 1)
    first, last = np.searchsorted(share, [tail, 1 - tail]).clip(max=values.size - 1)
    low = seen.low if first == 0 else min(float(values[first]), 0)
    return low, seen.high if last == values.size - 1 else max(float(values[last]), 0)


def _clipping_loss(values: Floats, counts: Floats, limits: Floats) -> Floats:
    """The squared error of clipping from above at each limit."""
    start = np.searchsorted(values, limits)
    number, total, squares = (
        np.append(np.cumsum(moment[::-1])[::-1], 0)[start]
        for moment in (counts, counts * values, counts * values**2)
    )
    loss: Floats = squares - 2 * limits * total + limits**2 * number
    return loss


def _least_squared_error(
    values: Floats, counts: Floats, low: float, high: float, levels: int, symmetric: bool
) -> tuple[float, float]:
    fractions = _FRACTIONS if levels >= 256 else _FRACTIONS**2  # few codes need deeper cuts
    lows, highs = low * fractions, high * fractions
    rounding = ((highs - lows[:, None]) / (levels - 1)) ** 2 / 12 * counts.sum()
    below = _clipping_loss(-values[::-1], counts[::-1], -lows)
    loss = rounding + below[:, None] + _clipping_loss(values, counts, highs)
    if symmetric:
        loss = np.where(np.eye(len(loss), dtype=bool), loss, np.inf)
    first, last = np.unravel_index(loss.argmin(), loss.shape)
    return float(lows[first]), float(highs[last])


def _least_divergence(
    values: Floats, counts: Floats, low: float, high: float, levels: int
) -> tuple[float, float]:
    """Migacz, "8-bit inference with TensorRT" (2017), with four bins to each code."""
    levels, split = min(levels, 256), 4
    bound = max(-low, high)
    lows, highs = np.maximum(low, -bound * _FRACTIONS), np.minimum(high, bound * _FRACTIONS)
    edges = np.linspace(lows, highs, levels * split + 1, axis=1)
    below = np.interp(edges, values, np.cumsum(counts), left=0)
    inside = np.diff(below)
    clipped = inside.copy()
    clipped[:, 0] += below[:, 0]
    clipped[:, -1] += counts.sum() - below[:, -1]
    coarse = inside.reshape(len(edges), levels, split).mean(2).repeat(split, axis=1)
    p = clipped / counts.sum() + 1e-12
    q = coarse / np.maximum(coarse.sum(1, keepdims=True), 1e-12) + 1e-12
    best = (p * np.log(p / q)).sum(1).argmin()
    return float(lows[best]), float(highs[best])


def damage(seen: Observed, params: QuantParams) -> tuple[float, float] | None:
    """The power of the noise over that of the signal, and the share of values that clip."""
    values, counts = seen.distribution()
    if not (values.any() and seen.is_finite):
        return None
    error = params.dequantize(params.quantize(values)) - values
    first, last = params.dequantize(params.quantize([-np.inf, np.inf]))
    outside = (values < first - params.scale) | (values > last + params.scale)
    return float(counts @ error**2 / (counts @ values**2)), float(counts @ outside / counts.sum())
