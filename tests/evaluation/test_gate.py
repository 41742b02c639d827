import math

import pytest

from quantmill.config.budget import Budget
from quantmill.evaluation.gate import Contender, Cost, judge, winner
from quantmill.evaluation.records import (
    Drift,
    Evaluation,
    Interval,
    Kept,
    MetricResult,
    OutputReading,
)


def around(estimate, reach=0.0):
    return Interval(estimate=estimate, low=estimate - reach, high=estimate + reach)


def logits(kl, name="logits", **reading):
    output = OutputReading(name=name, kind="logits", **reading)
    return Drift(output=output, kl=kl, sqnr_db=math.inf, agreement=0.9)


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
        ({"min_sqnr_db": 25}, found(logits(0).model_copy(update={"sqnr_db": 15})), 10),
        ({"min_agreement": 0.95}, found(logits(0)), 2),
        ({"outputs": {"b": {"max_kl": 1}}}, found(logits(0.003), logits(0.5, "b")), 0.5),
        ({}, found(logits(0.027).model_copy(update={"kl_error": 0.006})), 1.1),
        ({}, found(logits(math.nan)), math.inf),
        ({}, found(logits(0), metric(1.0, 0.99)), 1),
        ({}, found(logits(0), metric(0.5, 0.49)), 2),
        ({}, found(logits(0), metric(0.5, 0.6)), 0),
        ({}, found(logits(0), metric(0.5, math.nan)), math.inf),
        ({}, found(logits(0), metric(50, 51, name="perplexity")), 2),
        # A metric's budget loosens drift in proportion, and only on the outputs that it reads.
        ({}, found(logits(0.06), metric(1, 1)), 2),
        ({"max_drop": 0.01}, found(logits(0.06), metric(1, 1)), 2),
        ({"max_drop": 0.001}, found(logits(0.06), metric(1, 1)), 2),
        ({"max_drop": 0.04}, found(logits(0.06), metric(1, 1)), 0.5),
        ({"max_abs_drop": 0.02}, found(logits(0.06), metric(0.5, 0.5)), 0.5),
        ({"min": 0.48}, found(logits(0.06), metric(0.5, 0.5)), 0.5),
        ({"max_drop": 0.04, "min": 0.98}, found(logits(0.06), metric(1, 1)), 1),
        ({"max_drop": 0.01}, found(logits(0.06)), 2),
        ({"max_drop": 0.04}, found(logits(0.06)), 0.5),
        ({"max_drop": 0.04}, found(logits(0), logits(0.06, "b"), metric(1, 1)), 2),
        ({"max_drop": 0.04, "max_kl": 0.02}, found(logits(0.06), metric(1, 1)), 3),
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
    assert (
        judge(Budget(**budget), found(), Cost(2_000_000, 8_000_000, speedups), objective).passed
        == passes
    )


@pytest.mark.parametrize(
    ("budget", "share", "speedup", "passes"),
    [
        ({}, 0.99, around(1.0, 0.01), False),
        ({}, 1.2, around(1.04, 0.01), False),
        ({}, 1.2, around(1.1, 0.2), False),
        ({}, 1.2, around(1.1, 0.01), True),
        ({}, 0.85, around(1.0, 0.01), True),
        ({"min_speedup": 0.95}, 1.2, around(1.0, 0.01), False),
        ({"min_speedup": 0.9}, 1.2, around(1.0, 0.01), True),
        ({"max_size_mb": 2}, 1.2, around(1.0, 0.01), True),
    ],
)
@pytest.mark.parametrize("objective", ["latency", "size"])
def test_a_model_must_gain_something_unless_the_job_says_what_it_wants(
    budget, share, speedup, passes, objective
):
    judgement = judge(Budget(**budget), found(), Cost(share * 1e6, 1e6, [speedup]), objective)
    assert judgement.passed == passes
    assert passes or judgement.reasons[0].startswith("neither smaller nor faster")


def doubtful():
    """Values that may be logits or an embedding, with every figure that those have."""
    kept = Kept(what="class 1", share=0.8, at_most=0.85)
    return Drift(
        output=OutputReading(name="logits", kind="values", also=("logits", "embedding")),
        **{"sqnr_db": 21, "row_sqnr_db": 4, "kl": 0.01, "row_kl": 2, "cosine_distance": 0.02},
        **{"decisions": kept, "neighbours": kept},
    )


@pytest.mark.parametrize(
    "stated",
    [
        {"max_drop": 0.01},
        {"max_kl": 0.03},
        {"min_sqnr_db": 20},
        {"max_cosine_distance": 0.02},
        {"min_decisions_kept": 0.9},
        {"min_neighbours_kept": 0.8},
        {"metrics": {"accuracy": {"max_drop": 0.01}}},
        {"outputs": {"logits": {"max_kl": 0.03}}},
    ],
)
def test_stating_a_default_changes_nothing(stated):
    evaluation = found(doubtful(), metric(1, 0.98, reach=0.03))
    assert judge(Budget(**stated), evaluation) == judge(Budget(), evaluation)


@pytest.mark.parametrize("stated", [{"max_drop": 0.04}, {"max_kl": 0.12}])
def test_a_looser_limit_loosens_every_check_and_drops_none(stated):
    usual, loose = (judge(Budget(**limits), found(doubtful())).checks for limits in ({}, stated))
    assert [check.used for check in loose] == pytest.approx([check.used / 4 for check in usual])


def test_giving_up_neighbours_loosens_nothing_else():
    usual, without = (
        judge(Budget(**limits), found(doubtful())).checks
        for limits in ({}, {"min_neighbours_kept": 0})
    )
    assert usual[:-1] == without[:-1]


@pytest.mark.parametrize(
    ("budget", "kl", "reach", "passes"),
    [
        ({}, 0.003, 0.05, True),
        ({"max_drop": 0.01}, 0.003, 0.05, True),
        ({}, 0.025, 0.05, False),  # drift is near its limit
        ({}, 0.003, 0.02, False),  # the drop is real
        ({"max_drop": 0.001}, 0.003, 0.05, False),
        ({"min": 0.99}, 0.003, 0.05, False),
        ({"gate_on": "estimate"}, 0.003, 0.05, False),
        ({"gate_on": "bound"}, 0.003, 0.05, False),
    ],
)
def test_a_drop_that_may_be_zero_does_not_refuse_a_model_near_float(budget, kl, reach, passes):
    judgement = judge(Budget(**budget), found(logits(kl), metric(1, 0.97, reach)))
    assert judgement.passed == passes
    assert judgement.left_to_drift == (("accuracy",) if passes else ())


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
