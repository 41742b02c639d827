"""The gate: is a model within budget, and which is the best one that is? This is light."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from quantmill.config.budget import DEFAULT_MIN_SPEEDUP, Budget
from quantmill.errors import did_you_mean
from quantmill.evaluation.limits import (
    FEW_ROWS,
    ORDINARY_ROWS,
    WORST_ROWS,
    WORST_ROWS_KL,
    Limits,
    drift_limits,
    loosened,
    looseness,
    metric_limits,
    noise,
)
from quantmill.evaluation.records import Drift, Evaluation, Interval, MetricResult

ENDS = ("low", "high")
FASTER = 1.05  # a smaller gain is within what separates one host from the next
SMALLER = 0.9  # of float's size; a smaller saving is not worth any error
_WELL_INSIDE = 0.5  # of the drift limits
_ROUNDING = 1e-9  # a drop of 1 in 100 is within a limit of 0.01
_SAME_COST = 1.02  # sizes or latencies this close are a tie

# drift: means over all rows. tails: what a few rows decide, such as the worst ones and decisions.
Topic = Literal["drift", "tails", "metric", "cost"]


@dataclass(frozen=True)
class Check:
    topic: Topic
    used: float  # the figure over its limit, in terms of noise power: 1 is at the limit
    text: str  # says the figure and the limit
    key: str = ""  # of the limit, in a budget

    @property
    def passed(self) -> bool:
        return self.used <= 1 + _ROUNDING


@dataclass(frozen=True)
class Judgement:
    checks: tuple[Check, ...]
    left_to_drift: tuple[str, ...] = ()  # metrics whose drop cannot be told from zero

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
        return self.worst("drift", "tails", "metric", "cost")

    @property
    def drift_used(self) -> float:
        return self.worst("drift", "tails")

    def worst(self, *topics: Topic) -> float:
        return max([0.0, *(check.used for check in self.checks if check.topic in topics)])


@dataclass(frozen=True)
class Cost:
    """A model's size and speed. It has a speed-up for each setup in which it was timed."""

    size_bytes: int
    float_bytes: int
    speedups: Sequence[Interval] = ()

    @property
    def share(self) -> float:
        return self.size_bytes / self.float_bytes


def judge(
    budget: Budget, evaluation: Evaluation, cost: Cost | None = None, objective: str = "latency"
) -> Judgement:
    hooked = {name for result in evaluation.metrics if result.hooked for name in result.outputs}
    checks = [
        check
        for found in (*evaluation.drifts, *evaluation.served)
        for check in _drift_checks(
            found, drift_limits(found.output, budget, evaluation), found.output.name in hooked
        )
    ]
    is_compared = not any(found.reshaped for found in evaluation.drifts)
    drift_used = Judgement(tuple(checks)).drift_used if is_compared else math.inf
    left_to_drift, end = [], "high" if budget.gate_on == "bound" else "estimate"
    for result in evaluation.metrics:
        own = list(metric_checks(result, budget, end))
        drops = [check for check in own if check.key in ("max_drop", "max_abs_drop")]
        if not all(check.passed for check in drops) and _is_noise(result, budget, drift_used):
            left_to_drift.append(result.name)
            own = [_left_to_drift(check, drift_used) if check in drops else check for check in own]
        checks += own
    if measured := [result.name for result in evaluation.metrics]:
        checks += [
            Check("metric", math.inf, f"no metric is named {name}.{did_you_mean(name, measured)}")
            for name in budget.metrics
            if name not in measured
        ]
    if cost:
        checks += _cost_checks(cost, budget, objective)
    return Judgement(tuple(checks), tuple(left_to_drift))


def drift(evaluation: Evaluation) -> float:
    """The worst output's mean drift over its default limit, whatever the budget says.

    Tails are left out: on few rows they are too uncertain to rank two models.
    """
    return judge(Budget(), evaluation).worst("drift")


def _is_noise(result: MetricResult, budget: Budget, drift_used: float) -> bool:
    """May drift overrule this drop? The tighter its limit, the less drift there must be."""
    well_inside = _WELL_INSIDE * min(looseness(result, budget), 1)
    return budget.gate_on == "evidence" and result.loss.low <= 0 and drift_used <= well_inside


def _left_to_drift(check: Check, drift_used: float) -> Check:
    text = f"{check.text}, which cannot be told from zero, so drift decides"
    return replace(check, used=min(check.used, drift_used), text=text)


def _ratio(figure: float, limit: float) -> float:
    if math.isnan(figure) or math.isnan(limit):
        return math.inf
    if limit <= 0:
        return 0.0 if figure <= limit else math.inf
    return max(figure / limit, 0.0)


def metric_checks(result: MetricResult, budget: Budget, end: str) -> Iterator[Check]:
    """`end` names the point of the loss's interval that is judged."""
    name, may = result.name, "" if end == "estimate" else "may be "
    limits = metric_limits(budget, name)
    if not math.isfinite(result.value) or not math.isfinite(result.baseline):
        yield Check("metric", math.inf, f"{name} is undefined")
        return
    loss, drop = getattr(result.loss, end), getattr(result.drop, end)
    way, than = ("better", " worse") if loss < 0 else ("worse", "")
    change = f"{name} {may}{way} by"
    if (limit := limits.max_drop) is not None:
        text = f"{change} {abs(drop):.2%} (limit {100 * limit:g}%{than})"
        yield Check("metric", _ratio(drop, limit), text, "max_drop")
    if (limit := limits.max_abs_drop) is not None:
        text = f"{change} {abs(loss):.4g} (limit {limit:g}{than})"
        yield Check("metric", _ratio(loss, limit), text, "max_abs_drop")
    worse = -1 if result.higher_is_better else 1
    for key, sign, words in (("min", -1, "at least"), ("max", 1, "at most")):
        if (limit := getattr(limits, key)) is None:
            continue
        value = result.baseline + worse * loss if may and sign == worse else result.value
        room, excess = sign * (limit - result.baseline), sign * (value - limit)
        used = 1 + excess / (room if room > 0 else abs(limit) or 1)
        yield Check("metric", max(used, 0), f"{name} {may}{value:.4g} ({words} {limit:g})", key)


_WORDINGS = {
    "max_kl": "KL {figure:.3g}{where} (limit {limit:.3g})",
    "max_cosine_distance": "1 - cosine {figure:.3g}{where} (limit {limit:.3g})",
    "min_sqnr_db": "SQNR {figure:.1f} dB{where} (at least {limit:.3g})",
    "min_agreement": "agreement {figure:.2%}{where} (at least {percent:.3g}%)",
}


def _drift_checks(found: Drift, limits: Limits, is_hooked: bool) -> Iterator[Check]:
    name = f"{found.output.name} {found.condition}".strip()
    if found.few_rows:
        limits = {key: loosened(key, limit, FEW_ROWS) for key, limit in limits.items()}
    if found.non_finite:
        text = f"{name} holds NaN or infinity where float's is finite, or the reverse"
        yield Check("drift", math.inf, text)
    if found.reshaped and not is_hooked:  # only a metric hook can compare such outputs
        text = f"{name} differs from float's in shape on {found.reshaped:.0%} of the runs"
        yield Check("drift", 1 + 100 * found.reshaped, text)
    for topic, key, figure, allowance, where in _figures(found):
        if key in limits and figure is not None:
            limit = loosened(key, limits[key], allowance)
            words = {"figure": figure, "where": where, "limit": limit, "percent": 100 * limit}
            used = _ratio(noise(key, figure), noise(key, limit))
            yield Check(topic, used, f"{name}: {_WORDINGS[key].format(**words)}", key)
    for key, kept in (
        ("min_decisions_kept", found.decisions),
        ("min_neighbours_kept", found.neighbours),
    ):
        if key in limits and kept:
            least = f"at least {100 * limits[key]:.3g}%"
            text = f"{name}: {kept.share:.1%} of {kept.what} kept ({least})"
            used = _ratio(noise(key, kept.at_most), noise(key, limits[key]))
            yield Check("tails", used, text, key)


def _figures(found: Drift) -> Iterator[tuple[Topic, str, float | None, float, str]]:
    """Each figure, with the key of its limit, the multiple of that noise allowed, and its place."""
    yield "drift", "max_kl", found.kl, 1, ""
    yield "drift", "max_cosine_distance", found.cosine_distance, 1, ""
    yield "drift", "min_agreement", found.agreement, 1, ""
    if found.column_sqnr_db in (None, found.sqnr_db):
        yield "drift", "min_sqnr_db", found.sqnr_db, 1, ""
    else:
        yield "drift", "min_sqnr_db", found.column_sqnr_db, 1, " in its worst column"
    yield "drift", "min_sqnr_db", found.ordinary_sqnr_db, ORDINARY_ROWS, " in its ordinary rows"
    if found.kl and found.kl_error and not found.few_rows:
        # A few rows carry most of it, so a small sample usually shows too little.
        yield "tails", "max_kl", found.kl + found.kl_error, 1, " with its standard error"
    worst = " in its worst rows"
    yield "tails", "max_kl", found.row_kl, WORST_ROWS_KL, worst
    yield "tails", "max_cosine_distance", found.row_cosine_distance, WORST_ROWS, worst
    yield "tails", "min_sqnr_db", found.row_sqnr_db, WORST_ROWS, worst


def least_speedup(budget: Budget, objective: str) -> float:
    default = DEFAULT_MIN_SPEEDUP if objective == "latency" else 0
    return default if budget.min_speedup is None else budget.min_speedup


def states_speed(budget: Budget) -> bool:
    return budget.min_speedup not in (None, DEFAULT_MIN_SPEEDUP)


def wants_a_gain(budget: Budget) -> bool:
    """A job that states a size or a speed has said what is worth publishing."""
    return not states_speed(budget) and budget.max_size_mb is None


def is_faster(speedup: Interval) -> bool:
    return speedup.low > 1 and speedup.estimate >= FASTER


def _cost_checks(cost: Cost, budget: Budget, objective: str) -> Iterator[Check]:
    if (limit := budget.max_size_mb) is not None:
        size = cost.size_bytes / 1e6
        yield Check("cost", size / limit, f"size {size:.4g} MB (limit {limit:g})", "max_size_mb")
    if least := least_speedup(budget, objective):
        for speedup in cost.speedups:
            judged = speedup.low if budget.gate_on == "bound" else speedup.high
            text = f"speed-up {speedup.estimate:.2f}x, {speedup.low:.2f} to {speedup.high:.2f}"
            text += f" (at least {least:g})"
            yield Check("cost", _ratio(least, judged), text, "min_speedup")
    is_larger = cost.share > SMALLER
    if cost.speedups and is_larger and wants_a_gain(budget) and not is_faster(cost.speedups[0]):
        figures = f"{cost.share:.0%} of float's size, {cost.speedups[0].estimate:.2f}x its speed"
        yield Check("cost", cost.share / SMALLER, f"neither smaller nor faster ({figures})", "gain")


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
