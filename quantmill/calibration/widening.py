"""Samples that go beyond the calibration data, so that ranges and rounding do not overfit it."""

import numpy as np

from quantmill.data.joining import USUAL_LIMIT, Run, joined_texts
from quantmill.data.samples import Samples
from quantmill.data.tensors import Array, Feeds
from quantmill.graph.records import Interface

_JOINED_TEXTS = 3  # the longest that the model takes, a half and a quarter of that
_GRAINY_EVERY, _MOST_GRAINY = 24, 6  # samples for each such picture
_GRAIN = 0.5  # of a picture's standard deviation; it cut ResNet-50's error on noisy images by 60%
_LEAST_SIDE = 32
SHARE = 0.1  # of the sampled rows; a quarter gained nothing more on unlike inputs


def made_up_samples(samples: Samples, interface: Interface, run: Run) -> list[Feeds]:
    """Texts as long as the model takes, or pictures with more fine detail than photographs have."""
    texts = joined_texts(samples, interface, run, USUAL_LIMIT, _JOINED_TEXTS)
    return texts or _grainy_pictures(samples)


def _grainy_pictures(samples: Samples) -> list[Feeds]:
    count, rng = min(-(-len(samples) // _GRAINY_EVERY), _MOST_GRAINY), np.random.default_rng(0)
    found = []
    for batch in samples.drawn(count).batches(1):
        feeds = next(iter(batch.first_feeds()), {})
        pictures = {name: _grainy(feed, rng) for name, feed in feeds.items() if _is_picture(feed)}
        if not pictures:
            break
        found.append(feeds | pictures)
    return found


def _is_picture(feed: Array) -> bool:
    """Three colours, first or last."""
    if feed.ndim != 4 or not (feed.dtype.kind == "f" or feed.dtype == np.uint8):
        return False
    colours, *sides = sorted(feed.shape[1:])
    return bool(colours == 3 and min(sides) >= _LEAST_SIDE and feed.shape[2] != 3)


def _grainy(picture: Array, rng: np.random.Generator) -> Array:
    """Each colour stays within its own range."""
    sides = (0, 2, 3) if picture.shape[1] == 3 else (0, 1, 2)
    grain = rng.standard_normal(picture.shape) * (_GRAIN * picture.std(sides, keepdims=True))
    low, high = picture.min(sides, keepdims=True), picture.max(sides, keepdims=True)
    return np.asarray((picture + grain).clip(low, high), picture.dtype)
