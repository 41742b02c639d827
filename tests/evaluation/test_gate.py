import math

import pytest

from quantmill.config.budget import Budget
from quantmill.evaluation.gate import Contender, judge, winner
from quantmill.evaluation.records import Drift, Evaluation, Interval, MetricResult, OutputReading


def around(estimate, reach=0.0):
    return Interval(estimate=estimate, low=estimate - reach, high=estimate + reach)


def logits(kl, name="logits", **reading):
    output = OutputReading(name=name, kind="logits", **reading)
    return Drift(output=output, kl=kl, sqnr_db=15, agreement=0.9)


def metric(baseline, value, reach=0.0, name="accuracy"):
    higher = name != "perplexity"
    return MetricResult(
        name=name,
        higher_is_better=higher,
        outputs=("logits",),
        baseline=baseline,
        value=value,
        loss=around(baseline - value if higher else value - baseline, reach),
    )


def found(*parts):
    drifts = [part for part in parts if isinstance(part, Drift)]
    return Evaluation(samples=100, drifts=drifts, metrics=[p for p in parts if p not in drifts])


@pytest.mark.parametrize(
    ("budget", "evaluation", "used"),
    [
        ({}, found(logits(0.015)), 0.5),
        ({}, found(logits(0.03, token_axis=1)), 1.5),
        ({"max_kl": 0.07}, found(logits(0.035)), 0.5),
        ({"min_sqnr_db": 25}, found(logits(0)), 10),
        ({"min_agreement": 0.95}, found(logits(0)), 2),
        ({"outputs": {"b": {"max_kl": 1}}}, found(logits(0.003), logits(0.5, "b")), 0.5),
        ({}, found(logits(math.nan)), math.inf),
        ({}, found(logits(0), metric(1.0, 0.99)), 1),
        ({}, found(logits(0), metric(0.5, 0.49)), 2),
        ({}, found(logits(0), metric(0.5, 0.6)), 0),
        ({}, found(logits(0), metric(0.5, math.nan)), math.inf),
        ({}, found(logits(0), metric(50, 51, name="perplexity")), 2),
        # Only a metric budget that the job states lifts the limit, and only on its own outputs.
        ({}, found(logits(0.06), metric(1, 1)), 2),
        ({"max_drop": 0.01}, found(logits(0.06), metric(1, 1)), 0),
        ({"max_drop": 0.01}, found(logits(0.06)), 2),
        ({"max_drop": 0.01}, found(logits(0), logits(0.06, "b"), metric(1, 1)), 2),
        ({"max_drop": 0.01, "max_kl": 0.02}, found(logits(0.06), metric(1, 1)), 3),
        ({"max_drop": 0}, found(metric(1, 1)), 0),
        ({"max_drop": 0}, found(metric(1, 0.999)), math.inf),
        ({"max_abs_drop": 0.1}, found(metric(0.5, 0.45)), 0.5),
        ({"min": 0.8}, found(metric(0.9, 0.85)), 0.5),
        ({"min": 0.8}, found(metric(0.7, 0.6)), 1.25),
        ({"max": 60}, found(metric(50, 70, name="perplexity")), 2),
        (
            {"metrics": {"f1": {"max_drop": 0.1}}},
            found(metric(1, 0.95, name="f1"), metric(1, 1)),
            0.5,
        ),
        ({"metrics": {"f2": {"max_drop": 0.1}}}, found(metric(1, 1, name="f1")), math.inf),
        ({"gate_on": "bound"}, found(metric(1, 1, reach=0.02)), 2),
        ({"gate_on": "bound", "min": 0.9}, found(metric(1, 0.95, reach=0.1)), 1.5),
    ],
)
def test_the_share_of_the_budget_decides(budget, evaluation, used):
    judgement = judge(Budget(**budget), evaluation)
    assert judgement.used == pytest.approx(used)
    assert judgement.passed == (used <= 1) == (not judgement.reasons)


@pytest.mark.parametrize(
    ("budget", "objective", "speedups", "passes"),
    [
        ({}, "latency", [around(0.93, 0.03)], True),
        ({}, "latency", [around(0.9, 0.03)], False),
        ({}, "latency", [around(2), around(0.5)], False),
        ({}, "size", [around(0.5)], True),
        ({"min_speedup": 0.8}, "size", [around(0.5)], False),
        ({"min_speedup": 0}, "latency", [around(0.5)], True),
        ({"gate_on": "bound"}, "latency", [around(0.96, 0.03)], False),
        ({"max_size_mb": 1.9}, "size", [], False),
    ],
)
def test_only_a_measurably_slower_or_a_larger_model_is_refused(budget, objective, speedups, passes):
    assert judge(Budget(**budget), found(), 2_000_000, speedups, objective).passed == passes


def test_ties_within_noise_go_to_the_lower_drift():
    contenders = {
        "fastest": Contender(0.9, 1000, around(2.0, 0.1)),
        "as fast": Contender(0.5, 1010, around(1.95, 0.1)),
        "noisy": Contender(0.1, 1500, around(1.2, 1.0)),
    }
    assert winner(contenders, "latency") == "as fast"
    assert winner(contenders, "size") == "as fast"
    assert winner(contenders | {"clear": Contender(1, 500, around(3, 0.1))}, "latency") == "clear"
    assert winner({}, "latency") is None
