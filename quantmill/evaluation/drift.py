"""How far an output lies from float's, as sums that add up over batches."""

import math
from dataclasses import dataclass, field

import numpy as np

from quantmill.data.tensors import Array
from quantmill.evaluation.outputs import Pass, cosine, embeddings, kept_tokens, logits
from quantmill.evaluation.records import Drift, OutputReading

_MAX_COLUMNS = 2048  # a longer axis holds positions, such as a detector's anchors
_HUGE = 1e15  # beyond this a value marks something as impossible, and its square would overflow
_BAND = 16  # columns whose power is within this factor share a scale
_RARE = 0.05  # the mean below which a column in [0, 1] is a score that seldom fires


@dataclass
class Columns:
    """For each slice along one axis."""

    signal: Array
    noise: Array
    total: Array
    is_score: Array  # it has stayed within [0, 1]
    count: int

    def __add__(self, other: "Columns") -> "Columns":
        return Columns(
            self.signal + other.signal,
            self.noise + other.noise,
            self.total + other.total,
            self.is_score & other.is_score,
            self.count + other.count,
        )

    def worst_db(self) -> float:
        """Each column's noise against its own signal, or that of its peers if that is greater.

        Boxes cannot hide scores, and a class that never fires is not held to its own whisper.
        """
        scale = self.signal.copy()
        rare = self.is_score & (self.total < _RARE * self.count)
        level = np.log(np.maximum(scale, 1e-300) / max(scale.max(), 1e-300)) / math.log(_BAND)
        bands = np.where(rare, 1, np.ceil(level))
        for band in np.unique(bands):
            peers = bands == band
            scale[peers] = np.maximum(scale[peers], scale[peers].mean())
        if scale.any():
            scale[scale == 0] = scale[scale > 0].min()
        return min(map(decibels, scale.tolist(), self.noise.tolist()))


@dataclass
class Tally:
    sums: dict[str, float] = field(default_factory=dict)
    columns: dict[tuple[int, int], Columns] = field(default_factory=dict)  # by axis and length

    def add(self, other: "Tally") -> None:
        if self.sums.get("compared") and other.sums.get("compared"):
            # An axis whose length changes holds no columns.
            shared = self.columns.keys() & other.columns.keys()
            self.columns = {key: self.columns[key] + other.columns[key] for key in shared}
        else:
            self.columns |= other.columns
        for name, value in other.sums.items():
            self.sums[name] = self.sums.get(name, 0) + value

    def drift(self, reading: OutputReading) -> Drift:
        sums = self.sums

        def mean(name: str) -> float | None:
            return max(sums[name] / sums["units"], 0.0) if name in sums and sums["units"] else None

        overall = decibels(sums["signal"], sums["noise"]) if "signal" in sums else None
        worst = None
        if overall is not None and reading.kind == "values":
            # The longer axis holds positions, such as queries, unless its slices differ in scale.
            axes = sorted(self.columns.values(), key=lambda columns: len(columns.signal))
            axes[1:] = [c for c in axes[1:] if c.signal.max() > _BAND * c.signal.min()]
            worst = min([overall, *(columns.worst_db() for columns in axes)])
        return Drift(
            output=reading,
            sqnr_db=overall,
            column_sqnr_db=worst,
            kl=mean("kl"),
            agreement=mean("agreement"),
            cosine_distance=mean("cosine_distance"),
            non_finite=bool(sums.get("non_finite")),
            reshaped=sums.get("reshaped", 0) / max(sums.get("runs", 0), 1),
        )


def decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return math.inf
    return -math.inf if signal == 0 or noise == math.inf else 10 * math.log10(signal / noise)


@np.errstate(all="ignore")
def tally(reading: OutputReading, expected: Pass, actual: Pass) -> Tally:
    a, b = expected.outputs[reading.name], actual.outputs[reading.name]
    if a.shape != b.shape:
        return Tally({"runs": 1, "reshaped": 1})
    if a.size == 0:
        return Tally({"runs": 1})
    result, kept = Tally({"runs": 1, "compared": 1}), kept_tokens(reading, expected)
    sums = result.sums
    if reading.kind == "labels":
        same = a == b if kept is None else (a == b)[np.broadcast_to(kept, a.shape)]
        sums |= {"agreement": float(same.sum()), "units": same.size}
        return result

    if a.dtype.kind != "f":
        a, b = a.astype(np.float64), b.astype(np.float64)
    if kept is not None:
        a, b = np.where(kept, a, 0), np.where(kept, b, 0)
    signal = _power(a)
    if not signal < _HUGE**2 and not (ordinary := np.abs(a) < _HUGE).all():
        is_lost = np.isnan(b) | (np.isfinite(a) & ~np.isfinite(b))
        if is_lost.any():
            return Tally({"runs": 1, "non_finite": 1})
        a, b = np.where(ordinary, a, 0), np.where(ordinary, b, 0)
        signal = _power(a)
    error = a - b
    noise = _power(error)
    if not math.isfinite(noise) and not np.isfinite(b).all():
        return Tally({"runs": 1, "non_finite": 1})
    sums |= {"signal": signal, "noise": noise}

    if reading.kind == "values":
        for axis in _column_axes(reading, a):
            result.columns[axis, a.shape[axis]] = _columns(a, error, axis)
    if reading.kind == "logits" or reading.doubtful:
        p, q = logits(reading, expected), logits(reading, actual)
        if kept is not None and reading.token_axis == 1 and p.ndim > 2:
            p, q = p[expected.mask], q[expected.mask]
        same = p.argmax(-1) == q.argmax(-1)
        sums |= {"kl": _divergence(p, q), "agreement": float(same.sum()), "units": same.size}
    elif reading.kind == "embedding":
        distance = 1 - cosine(embeddings(reading, expected), embeddings(reading, actual))
        sums |= {"cosine_distance": float(distance.sum()), "units": distance.size}
    return result


def _power(array: Array) -> float:
    # Not a dot product: BLAS would start threads of its own beside the streams.
    return float(np.einsum("...i,...i->...", array, array).sum(dtype=np.float64))


def _column_axes(reading: OutputReading, array: Array) -> set[int]:
    if array.ndim < 2:
        return set()
    # Detectors put their columns either first or last.
    usual = {axis for axis in (1, array.ndim - 1) if array.shape[axis] <= _MAX_COLUMNS}
    if array.ndim == 2 or reading.axis != -1:
        usual = {reading.axis % array.ndim} | (usual if array.ndim > 3 else set())
    return usual - {reading.token_axis}


def _columns(array: Array, error: Array, axis: int) -> Columns:
    others = tuple(other for other in range(array.ndim) if other != axis)
    return Columns(
        signal=np.square(array).sum(others, np.float64),
        noise=np.square(error).sum(others, np.float64),
        total=array.sum(others, np.float64),
        is_score=(array.min(others) >= 0) & (array.max(others) <= 1),
        count=array.size // array.shape[axis],
    )


def _divergence(p: Array, q: Array) -> float:
    """The sum of KL(softmax(p) || softmax(q)) over all but the last axis."""
    p, q = p - p.max(-1, keepdims=True), q - q.max(-1, keepdims=True)
    # Where both are minus infinity their difference must be zero, not NaN.
    np.maximum(p, -_HUGE, out=p)
    np.maximum(q, -_HUGE, out=q)
    weights = np.exp(p)
    p -= q
    p_sum, q_sum = weights.sum(-1).astype(np.float64), np.exp(q, out=q).sum(-1)
    return float((np.einsum("...i,...i->...", weights, p) / p_sum + np.log(q_sum / p_sum)).sum())
