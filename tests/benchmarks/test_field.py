import numpy as np
import pytest

from benchmarks.field import judges
from benchmarks.field.build import unseen


def losses(judge, want, got):
    """`want` and `got` hold each run's list of outputs."""
    return judge.losses(*(np.stack([judge.predict(run) for run in runs]) for runs in (want, got)))


def runs_of(rows):
    return [[np.array([row], float)] for row in rows]


def test_one_changed_answer_in_16_is_the_limit():
    want = runs_of([[0.6, 0.4]] * 16)
    got = runs_of([[0.6, 0.4]] * 15 + [[0.4, 0.6]])
    kl = 0.2 * np.log(1.5) / 16
    expected = {"KL": kl / 0.03, "changed answers": 1}
    assert losses(judges.CLASSES, want, got) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("symbols", "loss"),
    [([0, 1, 2, 0], 0), ([1, 2, 2, 2], 0), ([1, 0, 1, 2], 8), ([1, 1, 0, 0], 8)],
)
def test_lines_are_compared_after_ctc_decoding(symbols, loss):
    want, got = (runs_of([np.eye(3)[line]]) for line in ([1, 1, 0, 2], symbols))
    assert losses(judges.TRANSCRIPTS, want, got) == {"changed lines": loss}


def test_a_large_background_does_not_hide_lost_detections():
    want = runs_of([[0.9] * 4 + [0.0] * 996])
    got = runs_of([[0.31, 0.9, 0.9, 0.29, 0.9] + [0.1] * 995])
    assert losses(judges.DETECTIONS, want, got) == pytest.approx({"lost overlap": (2 / 5) / 0.1})


def test_values_are_judged_by_the_worst_columns_spread_and_not_its_mean():
    want = np.array([[999, -50], [1001, 50]])
    found = losses(judges.VALUES, runs_of(want), runs_of(want + 0.3))
    assert found == pytest.approx({"error over spread": 2})


def test_only_frames_that_float_finds_voiced_can_be_off_pitch():
    want = [np.full((1, 5), 440.0), np.array([[0.9, 0.9, 0.9, 0.9, 0.1]])]
    got = [440 * 2 ** (np.array([[0, 49, -49, -51, 1200]]) / 1200), np.zeros((1, 5))]
    found = losses(judges.PITCHES, [want], [got])
    assert found == pytest.approx({"frames off pitch": (1 / 4) / 0.02})


def test_fresh_rows_repeat_neither_given_rows_nor_each_other():
    given, *drawn = ({"x": np.array(value)} for value in [1, 2, 1, 2, 3, 4])
    assert [row["x"] for row in unseen(iter(drawn), [given], 2)] == [2, 3]
