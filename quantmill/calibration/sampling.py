"""Summaries of one tensor in one run. They are small, and any thread may compute them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from quantmill.calibration.histogram import top_bits
from quantmill.graph.products import Product

Floats = NDArray[np.float32]

_HISTOGRAM_SAMPLE = 2048  # values of a tensor, in each run
_LARGE_MAP = 512  # values of one channel, in each run
_SEGMENT = 1536  # columns; a covariance costs their square for each row


class Spread(NamedTuple):
    low: np.float32
    high: np.float32
    sample: NDArray[np.uint16]
    weight: float


class RowSample(NamedTuple):
    bounds: Floats  # [2, channels]
    rows: Floats  # [rows, groups, depth], in random order


def segment_count(depth: int) -> int:
    """Into how many parts a row is cut, each with a covariance of its own."""
    return -(-depth // _SEGMENT)


def rows_wanted(product: Product) -> int:
    depth = product.layout.depth
    return max(2048 if product.layout.groups == 1 else 256, 2 * depth // segment_count(depth))


def without_padding(tensor: Floats, mask: NDArray[np.bool_] | None) -> Floats:
    if mask is None or mask.all():
        return tensor
    if tensor.ndim == 3 and tensor.shape[:2] == mask.shape:
        return tensor[mask]
    if tensor.ndim == 2 and len(tensor) == mask.size:
        return tensor[mask.ravel()]
    return tensor


def spread_of(tensor: Floats, turn: int, low: np.float32, high: np.float32) -> Spread:
    flat = tensor.reshape(-1)
    step = max(1, flat.size // _HISTOGRAM_SAMPLE)
    while math.gcd(step, flat.size) > 1:  # or the sample would keep to some channels or columns
        step += 1
    return Spread(low, high, top_bits(flat[turn % step :: step]), step)


def spread_of_bounds(bounds: Floats) -> Spread:
    """For a tensor that shows only as pairs of bounds, one for each turn of a loop."""
    return Spread(bounds.min(initial=0), bounds.max(initial=0), np.empty(0, np.uint16), 1)


def channel_sums(product: Product, tensor: Floats) -> tuple[Floats, int]:
    """Each input channel's sum, and the number of values in it."""
    count = tensor.size // product.input_channels
    if product.is_conv:
        planes = tensor.reshape(*tensor.shape[:2], -1)
        return (planes @ np.ones(planes.shape[2], np.float32)).sum(0), count
    return np.ones(count, np.float32) @ tensor.reshape(count, -1), count


def has_large_maps(tensor: Floats) -> bool:
    """Whether each channel's bounds cost no more to find than the whole tensor's."""
    return math.prod(tensor.shape[2:]) >= _LARGE_MAP


def channel_bounds(tensor: Floats, is_rectified: bool = False) -> Floats:
    """`[2, channels]`, for channels on the second axis."""
    flat, (samples, channels) = tensor.reshape(-1), tensor.shape[:2]
    starts = np.arange(0, flat.size, flat.size // (samples * channels))
    high = np.maximum.reduceat(flat, starts)
    low = np.zeros_like(high) if is_rectified else np.minimum.reduceat(flat, starts)
    return np.array([low.reshape(samples, -1).min(0), high.reshape(samples, -1).max(0)])


def widened(bounds: Floats, others: Floats) -> Floats:
    return np.array([np.minimum(bounds[0], others[0]), np.maximum(bounds[1], others[1])])


def sample_rows(
    product: Product, tensor: Floats, most: int, rng: np.random.Generator, bounds: Floats | None
) -> RowSample:
    if not product.is_conv:
        rows = tensor.reshape(-1, product.input_channels)
        chosen = rows[rng.permutation(len(rows))[:most], None]
        return RowSample(np.array([rows.min(0), rows.max(0)]), chosen)
    bounds = channel_bounds(tensor) if bounds is None else bounds
    return RowSample(bounds, _patches(product, tensor, most, rng))


def origin_of(rows: Floats) -> Floats:
    """What to measure each column from, as 16 bits cannot tell 3000 from 3001."""
    nearest_zero = np.zeros(rows.shape[1:], np.float32).clip(rows.min(0), rows.max(0))
    return np.where(np.isfinite(nearest_zero), nearest_zero, np.float32(0))


def _patches(product: Product, tensor: Floats, most: int, rng: np.random.Generator) -> Floats:
    rank, pads = len(product.kernel), product.pads
    if any(pads):
        tensor = np.pad(tensor, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    window = zip(product.kernel, product.dilations, strict=True)
    spans = [(size - 1) * step + 1 for size, step in window]
    windows = sliding_window_view(tensor, spans, tuple(range(2, 2 + rank)))
    taps: Any = (..., *(slice(None, None, step) for step in product.dilations))
    windows = windows[taps]
    places = (len(tensor), *windows.shape[2 : 2 + rank])
    count = math.prod(places)
    sample, *at = np.unravel_index(rng.choice(count, min(most, count), replace=False), places)
    patches = np.moveaxis(windows, 1, 1 + rank)[sample, *at]  # [rows, channels, *kernel]
    groups = product.layout.groups
    patches = patches.reshape(len(patches), groups, product.input_channels // groups, -1)
    return np.reshape(patches.swapaxes(2, 3), (len(patches), groups, -1))
