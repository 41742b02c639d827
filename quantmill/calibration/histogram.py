"""A histogram that needs no range in advance: its bins are the top 16 bits of a float32."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_BUFFERED = 1 << 16  # values that wait to be counted; counting has a fixed cost of all the bins


def top_bits(values: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Cut float32 to bfloat16. Bins are then under 1% wide, at any magnitude."""
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def from_top_bits(bits: NDArray[np.uint16]) -> NDArray[np.float32]:
    return np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)


@dataclass(frozen=True)
class Observed:
    """What calibration saw of one tensor. The bounds are exact, and include zero."""

    low: float
    high: float
    bins: NDArray[np.uint16]  # the occupied ones; none for tensors inside If, Loop and Scan
    counts: NDArray[np.float32]
    may_clip: bool = True

    @classmethod
    def between(cls, low: float, high: float) -> "Observed":
        return cls(min(low, 0), max(high, 0), np.empty(0, np.uint16), np.empty(0, np.float32))

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.low) and np.isfinite(self.high))

    @property
    def width(self) -> float:
        return self.high - self.low

    def distribution(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The bins' centres in rising order, and their counts."""
        edges = from_top_bits(self.bins).astype(np.float64)
        centres = np.clip(edges * (1 + 2**-8.5), self.low, self.high)
        order = np.argsort(centres, kind="stable")
        return centres[order], self.counts[order].astype(np.float64)


class Histogram:
    """Accumulates in memory that does not grow with the number of values."""

    def __init__(self) -> None:
        self._low = self._high = np.float32(0)
        self._bins = np.empty(0, np.uint16)
        self._counts = np.empty(0, np.float64)
        self._waiting: list[tuple[NDArray[np.uint16], float]] = []
        self._extremes: list[np.float32] = []
        self._size = 0

    def add(
        self, low: np.float32, high: np.float32, sample: NDArray[np.uint16], weight: float
    ) -> None:
        """Each sampled value stands for `weight` values. A sample would miss the extremes."""
        self._low, self._high = np.minimum(self._low, low), np.maximum(self._high, high)
        self._waiting.append((sample, weight))
        if weight > 1:
            self._extremes += low, high
        self._size += sample.size + 64
        if self._size > _BUFFERED:
            self._count()

    def _count(self) -> None:
        extremes = top_bits(np.array(self._extremes, np.float32))
        parts = [*self._waiting, (extremes, 1.0)]
        bits = np.concatenate([self._bins, *(sample for sample, _ in parts)])
        weights = np.repeat([weight for _, weight in parts], [sample.size for sample, _ in parts])
        counts = np.bincount(bits, np.concatenate([self._counts, weights]))
        occupied = np.flatnonzero(counts > 0)
        self._bins, self._counts = occupied.astype(np.uint16), counts[occupied].astype(np.float64)
        self._waiting, self._extremes, self._size = [], [], 0

    def result(self) -> Observed:
        self._count()
        counts = self._counts.astype(np.float32)
        return Observed(float(self._low), float(self._high), self._bins, counts)


def observe(values: NDArray[np.float32]) -> Observed:
    histogram = Histogram()
    histogram.add(values.min(), values.max(), top_bits(values.reshape(-1)), 1)
    return histogram.result()
