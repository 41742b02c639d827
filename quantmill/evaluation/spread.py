"""How each of float's outputs varies between samples: the signal that noise is set against."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quantmill.data.tensors import Array
from quantmill.evaluation.outputs import NARROW, Pass, directions, is_ordinary, units
from quantmill.evaluation.records import OutputReading

_MAX_COLUMNS = 2048  # a longer axis holds positions, such as a detector's anchors
_BAND = 16  # columns whose variance is within this factor share a scale
_RARE = 0.05  # the mean below which a column in [0, 1] is a score that seldom fires
RESOLUTION = 1e-6  # of a float32 value, after the roundings of a few layers
# A tag is the exception. Where about half of the values are positive, zero is no threshold.
_MOST_TAGGED, _MOST_TAGGED_OF_MANY = 0.35, 0.1


@dataclass(frozen=True)
class Moments:
    """Of each element of a sample. An axis whose length varies is pooled to length 1."""

    count: Array
    mean: Array
    squares: Array  # summed, about the mean
    negatives: Array
    non_scores: Array  # how many values lay outside [0, 1]
    highs: Array  # and how many at 0.5 or above

    @classmethod
    def of(cls, samples: Array) -> "Moments":
        kept, values = is_ordinary(samples), samples.astype(np.float64)
        values[~kept] = 0
        flags = (kept, values < 0, values > 1, values >= 0.5)
        count, negatives, above_one, highs = np.stack(flags).sum(1, keepdims=True)
        mean = values.sum(0, keepdims=True) / np.maximum(count, 1)
        values -= mean
        values[~kept] = 0
        squares = np.square(values, out=values).sum(0, keepdims=True)
        return cls(count, mean, squares, negatives, negatives + above_one, highs)

    def __add__(self, other: "Moments") -> "Moments":
        """Chan, Golub and LeVeque (1979), which a large mean does not disturb."""
        a, b = self.pooled_to(other.mean.shape), other.pooled_to(self.mean.shape)
        count, gap = a.count + b.count, b.mean - a.mean
        step = gap * (b.count / np.maximum(count, 1))
        return Moments(
            count,
            a.mean + step,
            a.squares + b.squares + gap * step * a.count,
            a.negatives + b.negatives,
            a.non_scores + b.non_scores,
            a.highs + b.highs,
        )

    def pooled_to(self, shape: tuple[int, ...]) -> "Moments":
        """Pooled along each axis whose length is not that in `shape`."""
        own = self.mean.shape
        if own == shape:
            return self
        if len(own) == len(shape):
            return self._pooled(tuple(i for i in range(len(own)) if own[i] != shape[i]))
        return Moments(*(np.ravel(array) for array in self.arrays()))._pooled((0,))

    def _pooled(self, axes: tuple[int, ...]) -> "Moments":
        def total(array: Array) -> Array:
            return np.asarray(array.sum(axes, keepdims=True))

        count = total(self.count)
        mean = total(self.mean * self.count) / np.maximum(count, 1)
        squares = total(self.squares + self.count * (self.mean - mean) ** 2)
        counts = map(total, (self.negatives, self.non_scores, self.highs))
        return Moments(count, mean, squares, *counts)

    def arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def by_column(self, sums: Array, axis: int) -> Array:
        """The mean for each slice along `axis`, of what `sums` adds up for each element."""
        others = other_axes(sums, axis)
        return np.asarray(sums.sum(others) / np.maximum(self.count.sum(others), 1))


Observations = dict[tuple[str, bool], Moments]  # by output, and whether of its directions


def observe(readings: tuple[OutputReading, ...], run: Pass) -> Observations:
    found = {}
    for reading in readings:
        if reading.kind != "labels" and (samples := units(reading, run)[0]).size:
            found[reading.name, False] = Moments.of(samples)
            if "embedding" in reading.kinds:
                found[reading.name, True] = Moments.of(directions(reading, run))
    return found


def merge(total: Observations, found: Observations) -> None:
    for key, moments in found.items():
        total[key] = total[key] + moments if key in total else moments


def save_observations(found: Observations, path: Path) -> list[tuple[str, bool]]:
    """Returns the keys, which `load_observations` needs."""
    with path.open("wb") as file:
        for moments in found.values():
            for array in moments.arrays():
                np.save(file, array)
    return list(found)


def load_observations(keys: list[tuple[str, bool]], path: Path) -> Observations:
    with path.open("rb") as file:
        return {
            (name, of_directions): Moments(*(np.load(file) for _ in fields(Moments)))
            for name, of_directions in keys
        }


class Tags(NamedTuple):
    """Columns that each say yes or no."""

    axis: int
    length: int
    columns: Array
    thresholds: Array


@dataclass(frozen=True)
class Spread:
    mean: Array  # broadcasts over the output's samples
    variance: float
    columns: dict[int, Array]  # by negative axis: the variance that each column is held to
    tags: Tags | None = None
    cosine_distance: float = 1  # between the embeddings of two samples

    @classmethod
    def of(cls, reading: OutputReading, found: Observations) -> "Spread":
        moments = found.get((reading.name, False))
        if moments is None:
            return cls(np.zeros(1), 0, {})
        variance = float(moments.squares.sum() / max(moments.count.sum(), 1))
        axes = _column_axes(reading, moments)
        columns = {axis: _column_variances(moments, axis) for axis in axes if variance}
        distance = 0.0
        if unit := found.get((reading.name, True)):
            distance = float(unit.squares.sum() / max(unit.count.sum(), 1) * unit.mean.shape[-1])
        return cls(
            moments.mean,
            # An output that never varies has only its own size to be judged by.
            variance or float(np.square(moments.mean).mean()),
            columns if "values" in reading.kinds else {},
            _tags(reading, moments, axes[0] if axes else -1),
            distance if distance > RESOLUTION**2 else 1,
        )


def other_axes(array: Array, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(array.ndim) if other != axis % array.ndim)


def _column_axes(reading: OutputReading, moments: Moments) -> list[int]:
    """The axes whose slices may mean different things, the shortest first."""
    shape = moments.mean.shape
    axes = [axis for axis in range(1 - len(shape), 0) if shape[axis] > 1]
    axes = [axis for axis in axes if axis not in reading.positions]
    if len(axes) < 2:
        return axes
    # Detectors put their columns either first or last.
    ends = [axis for axis in (axes[0], axes[-1]) if shape[axis] <= _MAX_COLUMNS]
    ends.sort(key=shape.__getitem__)
    named = [reading.axis] if reading.axis in axes and reading.axis != -1 else []
    if "embedding" in reading.kinds and reading.axis in axes:
        return [reading.axis]

    def differs_in_scale(axis: int) -> bool:
        variances = moments.by_column(moments.squares, axis)
        return bool(variances.max() > _BAND * variances.min())

    # A further axis holds positions, such as queries, unless its slices differ in scale.
    ordered = list(dict.fromkeys(named + ends + [a for a in axes if shape[a] <= _MAX_COLUMNS]))
    return ordered[:1] + list(filter(differs_in_scale, ordered[1:]))


def _column_variances(moments: Moments, axis: int) -> Array:
    """Each column's own variance, or that of its peers if it has any and that is greater.

    Boxes cannot hide scores, and a class that never fires is not held to its own whisper.
    """
    variances = moments.by_column(moments.squares, axis)
    means = moments.by_column(moments.mean * moments.count, axis)
    rare = (moments.by_column(moments.non_scores, axis) == 0) & (means < _RARE)
    rare &= moments.by_column(moments.highs, axis)[rare].any()  # else they are just small values
    levels = np.log(np.maximum(variances / variances.max(), 1e-300)) / math.log(_BAND)
    # Among many columns, the variance of one is too uncertain to stand alone.
    bands = np.where(rare, 1, np.ceil(levels) if len(levels) >= NARROW else -np.arange(len(levels)))
    for band in np.unique(bands):
        peers = bands == band
        variances[peers] = np.maximum(variances[peers], variances[peers].mean())
    variances[variances == 0] = variances[variances > 0].min()
    return np.maximum(variances, (RESOLUTION * means) ** 2)


def _tags(reading: OutputReading, moments: Moments, axis: int) -> Tags | None:
    """A score in [0, 1] says yes from 0.5, and what may be a logit from zero."""
    if reading.exclusive or reading.kind == "cache":
        return None
    axis = reading.axis if -moments.mean.ndim < reading.axis and "logits" in reading.kinds else axis
    if reading.single_column or axis in reading.positions:
        moments = moments.pooled_to((1,) * moments.mean.ndim)
    is_score = moments.by_column(moments.non_scores, axis) == 0
    positive = 1 - moments.by_column(moments.negatives, axis)
    minority = np.minimum(positive, 1 - positive)
    is_logit = (minority > 0) & (minority < _MOST_TAGGED)
    if "logits" not in reading.kinds:
        says_no = moments.by_column(moments.mean * moments.count, axis) < -1
        is_logit &= (says_no | reading.single_column) & (not reading.stated)
    is_logit &= len(positive) < NARROW or positive.mean() < _MOST_TAGGED_OF_MANY
    columns = np.flatnonzero(is_score | is_logit)
    thresholds = np.where(is_score, 0.5, 0)[columns]
    return Tags(axis, len(positive), columns, thresholds) if columns.size else None
