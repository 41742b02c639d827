"""How far an output lies from float's, as sums that add up over batches."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from quantmill.data.tensors import Array
from quantmill.evaluation import decisions
from quantmill.evaluation.decisions import Votes
from quantmill.evaluation.outputs import (
    NARROW,
    WIDEST_EMBEDDING,
    Pass,
    by_row,
    directions,
    is_ordinary,
    kept_tokens,
    logits,
    units,
)
from quantmill.evaluation.records import Drift, OutputReading
from quantmill.evaluation.spread import RESOLUTION, Spread, other_axes

_WORST_SHARE = 0.001  # of the rows, or else the one worst row
_FAR = 16  # times the variance: a row that lies further out is judged against its own size
_EXCERPTS, _FEWEST_EXCERPTS, _EXCERPT_VALUES = 512, 24, 256
_ORDINARY_SHARE, _SILENT = 0.9, 0.05
_IMPOSSIBLE = -1e15  # stands for a logit of minus infinity


@dataclass
class Tally:
    sums: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    columns: dict[int, Array] = field(default_factory=dict)  # by axis: noise and count
    rows: defaultdict[str, list[Array]] = field(default_factory=lambda: defaultdict(list))
    classes: Votes = field(default_factory=Votes)
    tags: Votes = field(default_factory=Votes)
    vectors: list[Array] = field(default_factory=list)  # [2, features]: float's and the model's
    excerpts: list[Array] = field(default_factory=list)  # [2, values] of a unit, likewise

    def add(self, other: "Tally") -> None:
        for name, value in other.sums.items():
            self.sums[name] += value
        for axis, sums in other.columns.items():
            self.columns[axis] = self.columns.get(axis, 0) + sums
        for name, figures in other.rows.items():
            self.rows[name] += figures
        self.classes.add(other.classes)
        self.tags.add(other.tags)
        self.vectors += other.vectors[: decisions.MAX_NEIGHBOURS - len(self.vectors)]
        self.excerpts += other.excerpts[: _EXCERPTS - len(self.excerpts)]

    def drift(self, reading: OutputReading, spread: Spread) -> Drift:
        sums, count = self.sums, int(self.sums["rows"])
        noise, worst_noise = self._mean("noise"), self._worst_rows("noise")
        overall = None if noise is None else decibels(spread.variance, noise)
        by_column = [
            decibels(1, float((noises / counts / spread.columns[axis]).max()))
            for axis, (noises, counts) in self.columns.items()
        ]
        of_classes = decisions.worst_class(self.classes, count, reading.vocabulary)
        votes = of_classes, decisions.worst_tag(self.tags, count)
        neighbours = None
        if len(self.vectors) > 2 and len({pair.shape for pair in self.vectors}) == 1:
            neighbours = decisions.neighbours_kept(*np.stack(self.vectors, 1))
        return Drift(
            output=reading,
            sqnr_db=overall,
            column_sqnr_db=None if overall is None or not by_column else min(overall, *by_column),
            ordinary_sqnr_db=_ordinary_db(self.excerpts),
            row_sqnr_db=None if worst_noise is None else decibels(1, worst_noise),
            kl=self._mean("kl"),
            kl_error=self._standard_error("kl"),
            row_kl=self._worst_rows("kl"),
            cosine_distance=self._mean("cosine"),
            row_cosine_distance=self._worst_rows("cosine"),
            agreement=self._mean("agreement"),
            decisions=min(filter(None, votes), key=lambda kept: kept.at_most, default=None),
            neighbours=neighbours,
            non_finite=bool(sums["non_finite"]),
            reshaped=sums["reshaped"] / max(sums["runs"], 1),
        )

    def note(self, figure: str, total: float, count: int) -> None:
        self.sums[figure] += total
        self.sums[f"{figure} count"] += count

    def _mean(self, figure: str) -> float | None:
        count = self.sums[f"{figure} count"]
        return max(self.sums[figure] / count, 0.0) if count else None

    def _standard_error(self, figure: str) -> float:
        rows = np.concatenate(self.rows[figure] or [np.zeros(1)])
        return float(rows.std() / math.sqrt(len(rows)))

    def _worst_rows(self, figure: str) -> float | None:
        if not self.rows[figure]:
            return None
        ordered = np.sort(np.concatenate(self.rows[figure]))
        return max(float(ordered[-math.ceil(_WORST_SHARE * len(ordered)) :].mean()), 0.0)


def decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return math.inf
    return -math.inf if signal / noise == 0 else 10 * math.log10(signal / noise)


@np.errstate(all="ignore")
def tally(reading: OutputReading, spread: Spread, expected: Pass, actual: Pass) -> Tally:
    """Compare one output of one run."""
    result = Tally()
    result.sums["runs"] = 1
    if expected.outputs[reading.name].shape != actual.outputs[reading.name].shape:
        result.sums["reshaped"] = 1
        return result
    (a, rows), (b, _) = units(reading, expected), units(reading, actual)
    if not a.size:
        return result
    result.sums["rows"] = int(rows[-1]) + 1
    if reading.kind == "labels":
        _tally_classes(result, a.ravel(), b.ravel(), rows.repeat(a[0].size))
        return result
    if spread.tags and spread.tags.length in (1, a.shape[spread.tags.axis]):
        result.tags = decisions.tag_votes(spread.tags, a, b, rows)
    if not _tally_values(result, reading, spread, a, b, rows):
        result.sums["non_finite"] = 1
        return result
    if "logits" in reading.kinds:
        _tally_logits(result, reading, expected, actual)
    if "embedding" in reading.kinds:
        _tally_embeddings(result, reading, spread, expected, actual)
    return result


def _tally_classes(result: Tally, expected: Array, actual: Array, rows: Array) -> None:
    result.note("agreement", float((expected == actual).sum()), expected.size)
    result.classes = decisions.class_votes(expected, actual, rows)


def _tally_values(
    result: Tally, reading: OutputReading, spread: Spread, a: Array, b: Array, rows: Array
) -> bool:
    """Returns whether the two are finite in the same places."""
    is_wide_logits = reading.kinds == ("logits",) and a.dtype.kind == "f"
    error = np.subtract(a, b, dtype=a.dtype if is_wide_logits else np.float64)
    noise, kept = _power(error), None
    if not math.isfinite(noise) or not is_ordinary(np.array([a.min(), a.max()])).all():
        kept = is_ordinary(a)
        is_marked_alike = ~is_ordinary(b) & (np.sign(a) == np.sign(b))
        if not np.where(kept, np.isfinite(b), is_marked_alike).all():
            return False
        error = np.where(kept, np.subtract(a, b, dtype=np.float64), 0)
        noise = _power(error)
    result.note("noise", noise, a.size)
    if "values" not in reading.kinds:
        return True
    if kept is None and not reading.decisive:
        places = np.linspace(0, a[0].size - 1, min(a[0].size, _EXCERPT_VALUES)).astype(np.intp)
        result.excerpts = list(np.stack([x.reshape(len(x), -1)[:, places] for x in (a, b)], 1))
    squares = np.square(error, out=error)
    held_to = np.asarray(np.inf if spread.columns else spread.variance)
    for axis, variances in spread.columns.items():
        if a.ndim > -axis and a.shape[axis] == len(variances):
            counts = np.full(len(variances), a.size // len(variances))
            result.columns[axis] = np.array([squares.sum(other_axes(a, axis)), counts])
            held_to = np.minimum(held_to, variances.reshape(-1, *[1] * (-1 - axis)))
    if held_to.all() and np.isfinite(held_to).all() and _broadcasts(spread.mean, a):
        distances = a - spread.mean if kept is None else np.where(kept, a - spread.mean, 0)
        noises, signals = (
            _row_means((part / held_to).reshape(len(a), -1).mean(1), rows)
            for part in (squares, np.square(distances))
        )
        result.rows["noise"].append(noises / np.maximum(signals / _FAR, 1))
    return True


def _ordinary_db(excerpts: list[Array]) -> float | None:
    """A few huge values, as from a sensor's dropouts, must not excuse the noise in all the rest."""
    if len(excerpts) < _FEWEST_EXCERPTS or len({pair.shape for pair in excerpts}) > 1:
        return None
    a, b = np.stack(excerpts, 1, dtype=np.float64)
    nearest = np.abs(a - np.median(a, 0)).argsort(0)[: int(_ORDINARY_SHARE * len(a))]
    a, b = (np.take_along_axis(x, nearest, 0) for x in (a, b))
    signals, noises = a.var(0), np.square(a - b).mean(0)
    varies = signals > np.square(RESOLUTION * a.mean(0))
    # Scores that are near zero but for the rare rows say nothing by their ordinary values.
    varies &= (a.min(0) < 0) | (a.max(0) > _SILENT)
    if not varies.any():
        return None
    if len(signals) < NARROW:
        return decibels(1, float((noises[varies] / signals[varies]).max()))
    return decibels(float(signals[varies].sum()), float(noises[varies].sum()))


def _row_means(by_unit: Array, rows: Array) -> Array:
    counts = np.bincount(rows)
    return np.asarray(np.bincount(rows, by_unit)[counts > 0] / counts[counts > 0])


def _broadcasts(mean: Array, array: Array) -> bool:
    lengths = zip(mean.shape[::-1], array.shape[::-1], strict=False)
    return mean.ndim <= array.ndim and all(own in (1, other) for own, other in lengths)


def _power(array: Array) -> float:
    # Not a dot product: BLAS would start threads of its own beside the streams.
    return float(np.einsum("...i,...i->...", array, array).sum(dtype=np.float64))


def _tally_logits(result: Tally, reading: OutputReading, expected: Pass, actual: Pass) -> None:
    p, q = logits(reading, expected), logits(reading, actual)
    rows = by_row(np.zeros(p.shape[:-1], np.intp), expected)
    rows = (rows + np.arange(len(rows)).reshape(-1, *[1] * (rows.ndim - 1))).reshape(p.shape[:-1])
    if p.ndim > 2 and kept_tokens(reading, expected) is not None:
        p, q, rows = p[expected.mask], q[expected.mask], rows[expected.mask]
    _tally_classes(result, p.argmax(-1).ravel(), q.argmax(-1).ravel(), rows.ravel())
    divergences = _divergences(p, q).ravel()
    result.note("kl", float(divergences.sum()), divergences.size)
    result.rows["kl"].append(_row_means(divergences, rows.ravel()))


def _divergences(p: Array, q: Array) -> Array:
    """KL(softmax(p) || softmax(q)) along the last axis."""
    p, q = p - p.max(-1, keepdims=True), q - q.max(-1, keepdims=True)
    # Where both are minus infinity their difference must be zero, not NaN.
    np.maximum(p, _IMPOSSIBLE, out=p)
    np.maximum(q, _IMPOSSIBLE, out=q)
    weights = np.exp(p)
    p -= q
    p_sum, q_sum = weights.sum(-1).astype(np.float64), np.exp(q, out=q).sum(-1)
    return np.asarray(np.einsum("...i,...i->...", weights, p) / p_sum + np.log(q_sum / p_sum))


def _tally_embeddings(
    result: Tally, reading: OutputReading, spread: Spread, expected: Pass, actual: Pass
) -> None:
    a, b = directions(reading, expected), directions(reading, actual)
    distances = np.square(a - b).sum(-1).reshape(len(a), -1) / 2 / spread.cosine_distance
    result.note("cosine", float(distances.sum()), distances.size)
    result.rows["cosine"].append(distances.mean(1))
    if a.shape[-1] <= WIDEST_EMBEDDING:
        pooled = [x.reshape(len(x), -1, x.shape[-1]).mean(1) for x in (a, b)]
        result.vectors = list(np.stack(pooled, 1, dtype=np.float32))
