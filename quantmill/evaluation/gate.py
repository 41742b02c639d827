"""The gate: is a model within budget, and which is the best one that is? This is light."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from quantmill.config.budget import DEFAULT_MAX_DROP, DEFAULT_MIN_SPEEDUP, Budget, MetricLimits
from quantmill.errors import did_you_mean
from quantmill.evaluation.records import Drift, Evaluation, Interval, MetricResult, OutputReading

MAX_KL = 0.03
MAX_TOKEN_KL = 0.02  # perplexity rises by about this fraction
MAX_COSINE_DISTANCE = 0.005
MIN_SQNR_DB = 20.0
MIN_CACHE_SQNR_DB = 10.0  # attention has read the same tensors, so the logits show their harm
MIN_LABEL_AGREEMENT = 0.98
ENDS = ("low", "high")
_ROUNDING = 1e-9  # a drop of 1 in 100 is within a limit of 0.01
_SAME_COST = 1.02  # sizes or latencies this close are a tie


@dataclass(frozen=True)
class Check:
    topic: Literal["drift", "metric", "cost"]
    used: float  # the figure over its limit, in terms of noise power: 1 is at the limit
    text: str  # says the figure and the limit

    @property
    def passed(self) -> bool:
        return self.used <= 1 + _ROUNDING


@dataclass(frozen=True)
class Judgement:
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def reasons(self) -> list[str]:
        """The gravest first."""
        failed = [check for check in self.checks if not check.passed]
        return [check.text for check in sorted(failed, key=lambda check: -check.used)]

    @property
    def used(self) -> float:
        """How much of the budget is used: the worst ratio of a figure to its limit."""
        return self._worst("drift", "metric", "cost")

    @property
    def drift_used(self) -> float:
        return self._worst("drift")

    @property
    def metric_used(self) -> float:
        return self._worst("metric")

    def _worst(self, *topics: str) -> float:
        return max([0.0, *(check.used for check in self.checks if check.topic in topics)])


def judge(
    budget: Budget,
    evaluation: Evaluation,
    size_bytes: int | None = None,
    speedups: Sequence[Interval] = (),
    objective: str = "latency",
) -> Judgement:
    """Size and speed are judged only if they are given."""
    checks: list[Check] = []
    spoken_for: set[str] = set()
    for result in evaluation.metrics:
        spoken_for.update(result.outputs if _stated_limits(budget, result.name) else ())
        checks += metric_checks(result, budget, "high" if budget.gate_on == "bound" else "estimate")
    if measured := [result.name for result in evaluation.metrics]:
        checks += [
            Check("metric", math.inf, f"no metric is named {name}.{did_you_mean(name, measured)}")
            for name in budget.metrics
            if name not in measured
        ]
    for found in evaluation.drifts:
        checks += _drift_checks(found, budget, by_default=found.output.name not in spoken_for)

    if size_bytes is not None and budget.max_size_mb is not None:
        size, limit = size_bytes / 1e6, budget.max_size_mb
        checks.append(Check("cost", size / limit, f"size {size:.4g} MB (limit {limit:g})"))
    least = budget.min_speedup
    if least is None and objective == "latency":
        least = DEFAULT_MIN_SPEEDUP
    for speedup in speedups if least else ():
        assert least
        judged = speedup.low if budget.gate_on == "bound" else speedup.high
        text = f"speed-up {speedup.estimate:.2f}x, {speedup.low:.2f} to {speedup.high:.2f}"
        checks.append(Check("cost", _ratio(least, judged), f"{text} (at least {least:g})"))
    return Judgement(tuple(checks))


def drift(evaluation: Evaluation) -> float:
    """The worst output's drift over its default limit, whatever the budget says."""
    return judge(Budget(), evaluation).drift_used


def _ratio(figure: float, limit: float) -> float:
    if math.isnan(figure) or math.isnan(limit):
        return math.inf
    if limit <= 0:
        return 0.0 if figure <= limit else math.inf
    return max(figure / limit, 0.0)


def _stated_limits(budget: Budget, metric: str) -> MetricLimits | None:
    stated = budget.model_dump(include=set(MetricLimits.model_fields), exclude_none=True)
    if metric in budget.metrics:  # its own limits replace the general ones
        stated = budget.metrics[metric].model_dump(exclude_none=True) or stated
    return MetricLimits(**stated) if stated else None


def metric_checks(result: MetricResult, budget: Budget, end: str) -> Iterator[Check]:
    """`end` names the point of the loss's interval that is judged."""
    name, may = result.name, "" if end == "estimate" else "may be "
    limits = _stated_limits(budget, name) or MetricLimits(max_drop=DEFAULT_MAX_DROP)
    if not math.isfinite(result.value) or not math.isfinite(result.baseline):
        yield Check("metric", math.inf, f"{name} is undefined")
        return
    loss, drop = getattr(result.loss, end), getattr(result.drop, end)
    way, than = ("better", " worse") if loss < 0 else ("worse", "")
    change = f"{name} {may}{way} by"
    if (limit := limits.max_drop) is not None:
        text = f"{change} {abs(drop):.2%} (limit {100 * limit:g}%{than})"
        yield Check("metric", _ratio(drop, limit), text)
    if (limit := limits.max_abs_drop) is not None:
        text = f"{change} {abs(loss):.4g} (limit {limit:g}{than})"
        yield Check("metric", _ratio(loss, limit), text)

    worse = -1 if result.higher_is_better else 1
    for limit, sign, words in ((limits.min, -1, "at least"), (limits.max, 1, "at most")):
        if limit is None:
            continue
        value = result.baseline + worse * loss if may and sign == worse else result.value
        room, excess = sign * (limit - result.baseline), sign * (value - limit)
        used = 1 + excess / (room if room > 0 else abs(limit) or 1)
        yield Check("metric", max(used, 0), f"{name} {may}{value:.4g} ({words} {limit:g})")


def default_limits(output: OutputReading) -> dict[str, float]:
    kl = {"max_kl": MAX_TOKEN_KL if output.token_axis else MAX_KL}
    return {
        "logits": kl,
        "embedding": {"max_cosine_distance": MAX_COSINE_DISTANCE},
        "values": {"min_sqnr_db": MIN_SQNR_DB} | (kl if output.doubtful else {}),
        "cache": {"min_sqnr_db": MIN_CACHE_SQNR_DB},
        "labels": {"min_agreement": MIN_LABEL_AGREEMENT},
    }[output.kind]


def usable_limits(output: OutputReading) -> set[str]:
    """The limits that an output's figures allow."""
    usable = {*default_limits(output)} | (set() if output.kind == "labels" else {"min_sqnr_db"})
    return usable | ({"min_agreement"} if "max_kl" in usable else set())


def _drift_limits(output: OutputReading, budget: Budget, by_default: bool) -> dict[str, float]:
    """A stated limit replaces the default of its name. A cache keeps its own unless it is named."""
    general = set() if output.kind == "cache" else usable_limits(output)
    stated = budget.model_dump(include=general, exclude_none=True) if general else {}
    if output.name in budget.outputs:
        stated |= budget.outputs[output.name].model_dump(exclude_none=True)
    defaults = default_limits(output) if by_default else {}
    if output.doubtful and stated:  # the limit that was stated says which kind is meant
        return stated
    return defaults | stated


def _drift_checks(found: Drift, budget: Budget, by_default: bool) -> Iterator[Check]:
    name, limits = found.output.name, _drift_limits(found.output, budget, by_default)
    if found.non_finite:
        yield Check("drift", math.inf, f"{name} holds NaN or infinity where float's is finite")
    if found.reshaped and limits:
        text = f"{name} differs from float's in shape on {found.reshaped:.0%} of the runs"
        yield Check("drift", 1 + 100 * found.reshaped, text)
    if (limit := limits.get("max_kl")) is not None and found.kl is not None:
        doubt = ", if it is logits" if found.output.doubtful else ""
        text = f"{name}: KL {found.kl:.3g} (limit {limit:g}{doubt})"
        yield Check("drift", _ratio(found.kl, limit), text)
    distance = found.cosine_distance
    if (limit := limits.get("max_cosine_distance")) is not None and distance is not None:
        text = f"{name}: 1 - cosine {distance:.3g} (limit {limit:g})"
        yield Check("drift", _ratio(distance, limit), text)
    sqnr = found.sqnr_db if found.column_sqnr_db is None else found.column_sqnr_db
    if (limit := limits.get("min_sqnr_db")) is not None and sqnr is not None:
        where = "" if sqnr == found.sqnr_db else " in its worst column"
        text = f"{name}: SQNR {sqnr:.1f} dB{where} (at least {limit:g})"
        yield Check("drift", _ratio(10 ** min((limit - sqnr) / 10, 300), 1), text)
    if (limit := limits.get("min_agreement")) is not None and found.agreement is not None:
        text = f"{name}: agreement {found.agreement:.2%} (at least {100 * limit:g}%)"
        yield Check("drift", _ratio(1 - found.agreement, 1 - limit), text)


@dataclass(frozen=True)
class Contender:
    drift: float
    size_bytes: int
    speedup: Interval | None


def winner(contenders: Mapping[str, Contender], objective: str) -> str | None:
    """The best by the objective; ties within noise go to the lower drift."""
    timed = {name: c.speedup for name, c in contenders.items() if c.speedup}
    if objective == "latency" and timed:
        best = max(timed.values(), key=lambda speedup: speedup.estimate)
        bar = min(best.low, best.estimate / _SAME_COST)
        tied = [name for name, speedup in timed.items() if speedup.estimate >= bar]
    else:
        smallest = min((c.size_bytes for c in contenders.values()), default=0)
        tied = [name for name, c in contenders.items() if c.size_bytes <= smallest * _SAME_COST]
    return min(tied, key=lambda name: contenders[name].drift, default=None)
