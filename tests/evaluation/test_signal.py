"""What counts as signal, and what a name can and cannot change. Each harm here is planted."""

import numpy as np
import pytest
from scipy.special import softmax

from quantmill.config.budget import Budget
from quantmill.evaluation.gate import judge
from quantmill.evaluation.spread import Moments
from tests.evaluation.models import compared, job_for, save, sqnr_db

NAMES = ["y", "logits", "features", "embedding", "past_due", "present.0.key", "hidden_state"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def evaluated(store, tmp_path):
    """Evaluate two models that give the stated outputs for the sample's number."""

    def run(expected, actual, name="y", **keys):
        kind = "int64" if expected.dtype.kind == "i" else "float"
        shape = "".join(f", {length}" for length in expected.shape[1:])
        text = f'(int64[b] row) => ({kind}[b{shape}] "{name}") {{ "{name}" = Gather(table, row) }}'
        model = save(tmp_path / "a.onnx", text, table=np.concatenate([expected, expected[:8]]))
        other = save(tmp_path / "b.onnx", text, table=actual)
        job = job_for(model, {"row": np.arange(len(expected))}, **keys)
        np.savez(tmp_path / "calibration.npz", row=len(expected) + np.arange(8))
        return compared(store, job, other)

    return run


@pytest.fixture
def reasons(evaluated):
    return lambda *given, **keys: "; ".join(judge(Budget(), evaluated(*given, **keys)).reasons)


def disturbed(values, rng, deviation):
    return values + rng.normal(0, deviation, values.shape)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(1,), (3,), (100,), (2, 5, 5)])
def test_neither_a_mean_nor_a_name_hides_an_error(reasons, rng, name, shape):
    values = rng.uniform(500, 1500, shape) + rng.normal(0, 0.5, (100, *shape))
    assert "SQNR" in reasons(values, disturbed(values, rng, 0.1), name)
    assert not reasons(values, disturbed(values, rng, 0.002), name)


@pytest.mark.parametrize("unit", [1e-25, 1, 1e19, 1e33])
def test_the_unit_changes_no_figure(evaluated, rng, unit):
    values = rng.normal(size=(60, 1))
    other = disturbed(values, rng, 0.3)
    (drift,) = evaluated(values * unit, other * unit).drifts
    assert drift.sqnr_db == pytest.approx(sqnr_db(values, other), abs=1e-3)


@pytest.mark.parametrize("mark", [-np.inf, np.finfo(np.float32).min])
def test_a_mask_must_match_and_hides_nothing(reasons, rng, mark):
    values, masked = rng.normal(size=(100, 1, 50)), rng.random((100, 1, 50)) < 0.2
    expected = np.where(masked, mark, values)
    assert not reasons(expected, np.where(masked, mark, disturbed(values, rng, 0.01)))
    assert "SQNR" in reasons(expected, np.where(masked, mark, disturbed(values, rng, 0.3)))
    assert "infinity" in reasons(expected, values)


def test_a_constant_output_is_judged_by_its_size(reasons):
    ones = np.ones((40, 3))
    assert not reasons(5 * ones, 5.001 * ones)
    assert "SQNR" in reasons(5 * ones, 7 * ones)


def test_many_classes_are_known_by_their_values_whatever_the_name(evaluated, rng):
    scores = rng.normal(size=(200, 500)) + 10 * np.eye(500)[rng.integers(500, size=200)]
    for name in ("output", "logits"):
        evaluation = evaluated(scores, disturbed(scores, rng, 0.2), name)
        assert evaluation.drifts[0].output.kinds == ("logits",)
        assert judge(Budget(), evaluation).passed


@pytest.mark.parametrize("form", ["logits", "sigmoid", "labels"])
@pytest.mark.parametrize("rare", [0, 1])
def test_a_rare_class_counts(reasons, rng, form, rare):
    odds = rng.normal(-6.2, 3, 3000) * (1 if rare else -1)  # 2% are of the rare class

    def output(z):
        forms = {
            "logits": np.stack([-z / 2, z / 2], 1),
            "sigmoid": 1 / (1 + np.exp(-4 * z[:, None])),
            "labels": (z > 0).astype(np.int64),
        }
        return forms[form]

    assert " kept " in reasons(output(odds), output(odds - (0.5 if rare else -0.5)))
    assert not reasons(output(odds), output(disturbed(odds, rng, 0.02)))


@pytest.mark.parametrize("channels", [1, 2])
def test_a_small_foreground_counts(reasons, rng, channels):
    odds = rng.normal(-20, 8, (60, 1, 24, 24))
    odds[:, :, 5:7, 5:7] = rng.uniform(0, 1, (60, 1, 2, 2))

    def output(z):
        return z if channels == 1 else np.concatenate([-z / 2, z / 2], 1)

    assert " kept " in reasons(output(odds), output(odds - 0.5), "mask")
    assert not reasons(output(odds), output(odds - 0.01), "mask")


def test_tags_count_beside_a_column_that_always_wins(reasons, rng):
    scores = rng.normal(-0.8, 1, (1000, 12)) + 14 * np.eye(12)[0]
    assert "sets of tags" in reasons(scores, disturbed(scores, rng, 0.08))
    assert not reasons(scores, disturbed(scores, rng, 0.01))


@pytest.mark.parametrize("name", ["y", "embedding"])
def test_neighbours_count_inside_clusters_that_lie_far_apart(reasons, rng, name):
    vectors = rng.normal(0, 30, (4, 96))[rng.integers(4, size=400)] + rng.normal(size=(400, 96))
    assert "nearest neighbours" in reasons(vectors, disturbed(vectors, rng, 1), name)
    assert not reasons(vectors, disturbed(vectors, rng, 0.01), name)


@pytest.mark.parametrize("size", [1, 8])
def test_a_few_wrong_rows_count(reasons, rng, size):
    values = rng.normal(size=(3000, 4))
    values[:3] = size * np.array([1, -1, 1, -1])
    clipped = values.copy()
    clipped[:3] *= 0.75 if size > 1 else 0
    assert "worst rows" in reasons(values, clipped, outputs={"y": "values"})


def test_a_few_huge_rows_do_not_excuse_the_others(reasons, rng):
    values = rng.normal(size=(500, 2))
    values[::50] = -999
    assert "ordinary rows" in reasons(values, disturbed(values, rng, 1))
    assert not reasons(values, disturbed(values, rng, 0.02))


@pytest.mark.parametrize(
    ("means", "deviations"),
    [
        ([0.025, 0.00025], [5e-3, 5e-5]),
        ([0.9, 0.1], [0.02, 0.02]),
        ([5, 5, 5, 5], [3.9, 3.9, 3.9, 1]),
        ([[[0], [0], [0]]] * 8, [[[100], [100], [1]]] * 8),
    ],
    ids=["small units", "near 0 and 1", "like sizes", "a middle axis"],
)
def test_each_target_is_held_to_its_own_spread(reasons, rng, means, deviations):
    shape = (200, *np.shape(means)[:-1], 3) if np.ndim(means) > 1 else (200, len(means))
    values = rng.normal(means, deviations, shape)
    is_faintest = np.equal(deviations, np.min(deviations))
    noise = rng.normal(0, 0.25 * np.min(deviations), shape) * is_faintest
    assert "worst column" in reasons(values, values + noise)


@pytest.mark.parametrize(
    ("common", "kinds"), [(0.1, ("logits",)), (4, ("values", "logits"))], ids=["opposed", "free"]
)
def test_few_columns_are_logits_alone_only_if_their_sum_is_fixed(evaluated, rng, common, kinds):
    scores = rng.normal(0, 4, (100, 1)) * [1, -1] + rng.normal(0, common, (100, 1))
    assert evaluated(scores, scores).drifts[0].output.kinds == kinds


@pytest.mark.parametrize("name", ["y", "last_hidden_state"])
def test_an_encoders_patches_are_an_embedding_whatever_the_name(reasons, rng, name):
    patches = rng.normal(size=(40, 20, 128))
    assert not reasons(patches, disturbed(patches, rng, 0.11), name)
    assert "cosine" in reasons(patches, disturbed(patches, rng, 0.25), name)


def test_shares_that_hardly_move_are_held_to_their_spread(reasons, rng):
    odds = rng.normal(0, 0.05, (100, 3))
    assert "SQNR" in reasons(softmax(odds, 1), softmax(disturbed(odds, rng, 0.0125), 1))


def test_a_curve_with_a_peak_is_neither_classes_nor_an_embedding(evaluated, rng):
    curves = 12 * np.exp(-np.square((np.arange(128) - rng.uniform(0, 128, (100, 1))) / 3)) - 1
    assert evaluated(curves, curves).drifts[0].output.kinds == ("values",)


@pytest.mark.parametrize("shape", [(100,), (20, 20), (2, 300)], ids=["tags", "mask", "track"])
def test_rare_positives_count_in_any_layout(reasons, rng, shape):
    odds = rng.normal(-7, 3, (400, *shape))
    assert " kept " in reasons(odds, odds - 0.27)


def test_one_changed_answer_is_no_evidence(reasons, rng):
    scores = np.array([6.0, -6]) + rng.normal(0, 2, (40, 2))
    scores[0] = -0.01, 0.01
    other = scores.copy()
    other[0] *= -1
    assert not reasons(scores, other)


def test_moments_add_up_over_runs_of_any_length(rng):
    runs = [1e6 + rng.normal(size=(1, length, 3)) for length in (4, 9, 9, 2)]
    first, *others = map(Moments.of, runs)
    total, every = sum(others, first), np.concatenate(runs, 1)[0]
    assert total.by_column(total.squares, -1) == pytest.approx(every.var(0))
