import math

from benchmarks import tally
from benchmarks.findings import Findings


def file(loss, status, used=None, output="values"):
    return {"output": output, "loss": loss, "status": status, "budget used": used}


def figures(rows):
    return [(check.value, check.met) for check in tally.checks(rows)]


def test_files_are_graded_by_loss_and_only_ok_passes():
    good = [file(-0.1, "ok"), file(0.5, "over_budget"), file(0.2, "failed")]
    between = [file(0.51, "ok"), file(1.99, "over_budget")]
    bad = [file(2, "ok"), file(math.inf, "over_budget")]
    assert tally.counts([*good, *between, *bad, file(None, None)]) == {
        "files": 7,
        "bad": 2,
        "bad passed": 1,
        "good": 3,
        "good refused": 2,
        "in between": 2,
        "in between passed": 1,
        "left out": 1,
    }


def test_the_checks_hold_at_their_targets_and_miss_past_them():
    rows = [file(0, "ok")] * 85 + [file(0, "over_budget")] * 15 + [file(3, "over_budget")] * 100
    assert figures(rows) == [(200, True), (0, True), (15, True), (0, True)]
    worse = [file(3, "ok"), file(3, None), *rows[2:]]
    assert not any(met for _, met in figures(worse))


def test_no_check_on_verdicts_is_met_for_lack_of_files():
    assert figures([file(1, "ok")])[1:3] == [(None, False), (None, False)]


def test_margins_are_the_nearest_good_and_bad_files_of_each_kind():
    rows = [file(0.1, "ok", 0.3), file(0.4, "ok", 0.2), file(1, "ok", 0.9), file(9, "failed")]
    rows += [file(2, "over_budget", 7), file(3, "over_budget", 4), file(0, "ok", 0.5, "pitches")]
    assert [list(row.values()) for row in tally.margins(rows)] == [
        ["values", 2, 0.3, 3, 4],
        ["pitches", 1, 0.5, 0, None],
    ]


def test_a_stricter_limit_on_perplexity_regrades_only_the_language_model():
    by_model = {
        "language": Findings([file(1.2, "ok", 0.9, "token logits")]),
        "other": Findings([file(1.2, "ok", 0.9)]),
    }
    total, _ = tally.summarize("Verdicts", by_model)
    assert [(row["files"], row["bad passed"]) for row in total.rows[2:]] == [(2, 0), (2, 1)]
