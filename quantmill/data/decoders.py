"""Inputs that follow from the others: positions, and the empty cache of a decoder's first step."""

import re

import numpy as np

from quantmill.data.tensors import Array, Feeds, fixed_length
from quantmill.data.tokens import padding_mask
from quantmill.graph.records import TensorInfo

_PAST = re.compile(r"past(_key|_value|[._]?\d|$)")
_OTHERS = ("position_ids", "cache_position", "use_cache_branch", "pixel_mask")


def is_derived(info: TensorInfo) -> bool:
    if not _PAST.match(info.name):
        return info.name in _OTHERS
    # A cache of fixed length cannot be empty, and the graph may attend to whatever it holds.
    return any(fixed_length(info, axis) is None for axis in range(1, len(info.shape or ())))


def derive(info: TensorInfo, feeds: Feeds) -> Array:
    main = feeds.get("input_ids", max(feeds.values(), key=lambda feed: feed.ndim))
    rows, length = (*main.shape, 1, 1)[:2]
    if info.name == "use_cache_branch":
        return np.zeros([1] * len(info.shape or ()), info.dtype)
    if info.name == "pixel_mask":
        sides = [fixed_length(info, axis) or main.shape[axis + 1] for axis in (1, 2)]
        return np.ones([rows, *sides], info.dtype)
    if info.name == "cache_position":
        return np.arange(length, dtype=info.dtype)
    if info.name == "position_ids":
        mask = padding_mask(feeds)
        mask = np.ones((rows, length), bool) if mask is None else mask
        positions: Array = np.maximum(mask.cumsum(1) - 1, 0)[:, -length:]  # padding takes none
        return positions.astype(info.dtype)
    # [batch, heads, past, width], or with keys and values together, [2, batch, heads, past, width]
    shape = [fixed_length(info, axis) or 0 for axis in range(len(info.shape or ()))]
    shape[1 if len(shape) == 5 else 0] = rows
    return np.zeros(shape, info.dtype)
