"""Predict the rounding noise of the products that read one tensor, under any channel scaling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from quantmill.calibration.statistics import Rows
from quantmill.graph.products import Product
from quantmill.transforms.rotation import rotate

Floats = NDArray[np.float32]

_ROWS, _CHANNELS = 384, 96  # samples of the input's rows and of the weights' output channels
_WEIGHT_CODES = 100  # on each side of zero, as the saturation bound leaves them
_COMPENSATED_SHARE = 0.4  # of the weights' noise, which compensated rounding typically leaves
_OFFSET = 3  # times the widest channel; from here, an offset costs about 10 dB
_CONSTANT = 2e-6  # of a value: float32 itself shows no smaller variation
_TINY = 1e-30


@dataclass(frozen=True)
class RowScaling:
    """Each row's scale is its largest value over `255 - zero_point`, and at least `floor`.

    With `two_sided`, it is the largest magnitude. Otherwise the floor makes room for the most
    negative value that calibration saw, which saves a pass and most of a bit after GELU.
    """

    zero_point: int = 128
    floor: float = 1e-20  # an all-zero row must not divide by zero
    two_sided: bool = True


class NoiseModel:
    """Noise is given as a share of the outputs' variance, averaged over the products."""

    def __init__(self, products: Sequence[Product], rows: Rows, compensated: bool) -> None:
        first = products[0]
        sample = first.by_channel(rows.read(_ROWS))
        self.mean: Floats = sample.mean(0)
        self.low, self.high = rows.low, rows.high
        self.sample, self._variance = sample, sample.var(0)
        self._weight_share = (_COMPENSATED_SHARE if compensated else 1) / len(products)
        self._peaks: list[Floats] = []  # [groups, channels, input channels of the group]
        self._taps: list[int] = []
        self._weights: list[Floats] = []  # [channels, depth], in units of the outputs' deviation
        self.gain = np.zeros_like(self.mean)  # how much each input channel's noise counts
        for product in products:
            matrices = product.matrices()
            groups, channels, _ = matrices.shape
            chosen = matrices[:, :: max(1, channels // _CHANNELS)]
            taps = np.abs(chosen).reshape(groups, chosen.shape[1], -1, len(self.mean) // groups)
            power = np.square(taps).sum((1, 2)).reshape(-1)
            signal = float(power @ self._variance) + _TINY
            if groups > 1:  # each channel stands alone, so a faint one counts as much as any
                signal_of = (power * self._variance).reshape(groups, -1).sum(1, keepdims=True)
                signal_of = np.sqrt(signal_of * signal / groups) * groups + signal * 1e-3
                taps = taps / np.sqrt(signal_of)[..., None, None]
            else:
                taps = taps / np.sqrt(signal)
                self._weights.append(chosen[0] / np.float32(np.sqrt(signal)))
            self.gain += np.square(taps).sum((1, 2)).reshape(-1) / len(products)
            self._peaks.append(taps.max(2))
            self._taps.append(taps.shape[2])

    @property
    def sizes(self) -> Floats:
        """Of the weights that read each channel."""
        return np.asarray(np.sqrt(self.gain))

    @property
    def has_offsets(self) -> bool:
        return is_offset(self.low * self.sizes, self.high * self.sizes)

    def of_weights(self, scale: Floats) -> float:
        noise = 0.0
        for peaks, taps in zip(self._peaks, self._taps, strict=True):
            grouped = scale.reshape(len(peaks), 1, -1)
            steps = np.square((peaks * grouped).max(2) / _WEIGHT_CODES).sum(1)
            noise += taps * float(
                steps @ (self._variance / scale**2).reshape(len(peaks), -1).sum(1)
            )
        return noise / 12 * self._weight_share

    def of_static_input(self, scale: Floats, shift: Floats) -> float:
        low, high = self._range(scale, shift)
        return self._of_step((high - low) / 255, scale)

    def of_clipping(self, scale: Floats, shift: Floats, strength: float) -> float:
        """What a static range loses on data that calibration has not seen.

        Each half of the samples is clipped at the range that the other half would have given.
        """
        sample, (low, high) = (self.sample - shift) / scale, self._range(scale, shift)
        halves = np.array_split(sample, 2)
        reaches = [np.abs(half).max(0, initial=_TINY) for half in halves]
        whole, noise = np.maximum(*reaches), 0.0
        for reach, other in zip(reaches, halves[::-1], strict=True):
            narrower = (reach / whole) ** strength
            narrower *= (reach / narrower).max() / whole.max()
            lost = np.square(other - other.clip(low * narrower, high * narrower)).sum(0)
            noise += float((self.gain * scale**2) @ lost) / len(sample)
        return noise

    def of_row_scaled_input(self, scale: Floats, shift: Floats) -> tuple[float, RowScaling]:
        sample = (self.sample - shift) / scale
        highs, lows = sample.max(1), sample.min(1)
        lowest = max(float(((shift - self.low) / scale).max()), 0)
        best, step = RowScaling(), 1.1 * _rms(np.maximum(highs, -lows) / 127)  # 1.1: it is slower
        for zero_point in (8, 16, 32, 64):
            floor = max(lowest / zero_point, RowScaling.floor)
            if (own := _rms(np.maximum(highs / (255 - zero_point), floor))) < step:
                best, step = RowScaling(zero_point, floor, two_sided=False), own
        return self._of_step(step, scale), best

    def of_rotated(self, scale: Floats, shift: Floats) -> float:
        """Of the input and the weights together."""
        sample = rotate((self.sample - shift) / scale)
        peaks = np.abs(rotate(np.vstack(self._weights) * scale)).max(1)
        steps = float(np.square(peaks / _WEIGHT_CODES).sum())
        of_weights = steps * float((self._variance / scale**2).sum()) / 12 * self._weight_share
        return of_weights + self._of_step(float(np.ptp(sample)) / 255, scale)

    def _range(self, scale: Floats, shift: Floats) -> tuple[float, float]:
        low, high = (self.low - shift) / scale, (self.high - shift) / scale
        return float(low.min(initial=0)), float(high.max(initial=0))

    def _of_step(self, step: float, scale: Floats) -> float:
        return step**2 / 12 * float(self.gain @ scale**2)


def is_offset(low: Floats, high: Floats) -> bool:
    """Would an integer range, which must hold zero, be spent on the channels' distance from it?"""
    width, reach = (high - low).max(), np.maximum(high, -low).max()
    return bool(_CONSTANT * reach < width < reach / _OFFSET)


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).mean()))
