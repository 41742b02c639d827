"""Metrics and drift, against scikit-learn and scipy."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

from quantmill.errors import BadInput
from quantmill.evaluation.intervals import jackknife, median_interval
from tests.data.sets import write_tokenizer
from tests.evaluation.models import Classifier, compared, cosine_distance, job_for, save, sqnr_db


def assert_matches(evaluation, oracles, case):
    assert [result.name for result in evaluation.metrics] == list(oracles)
    for result, oracle in zip(evaluation.metrics, oracles.values(), strict=True):
        assert result.baseline == pytest.approx(oracle(case.expected), rel=1e-5), result.name
        assert result.value == pytest.approx(oracle(case.actual), rel=1e-5), result.name
        assert result.value != result.baseline, result.name


@pytest.mark.parametrize("batch", ["batch", 1, 7])
def test_multiclass_metrics_and_drift_whatever_the_batch(store, tmp_path, batch):
    case = Classifier(tmp_path, batch=batch, noise=0.3)
    y = case.labels
    oracles = {
        "accuracy": lambda z: metrics.accuracy_score(y, z.argmax(1)),
        "top2": lambda z: metrics.top_k_accuracy_score(y, z, k=2),
        "f1": lambda z: metrics.f1_score(y, z.argmax(1), average="macro"),
        "auc": lambda z: metrics.roc_auc_score(y, special.softmax(z, 1), multi_class="ovr"),
    }
    evaluation = compared(store, case.job(metric=["Accuracy", "top-2", "f1", "auc"]), case.other)
    assert_matches(evaluation, oracles, case)
    a, b, (drift,) = case.expected, case.actual, evaluation.drifts
    kl = stats.entropy(special.softmax(a, 1), special.softmax(b, 1), axis=1).mean()
    assert evaluation.samples == 300
    assert drift.kl == pytest.approx(kl, rel=1e-4)
    assert drift.agreement == pytest.approx((a.argmax(1) == b.argmax(1)).mean())
    assert drift.sqnr_db == pytest.approx(sqnr_db(a, b), 1e-4)


@pytest.mark.parametrize("columns", [1, 2])
def test_binary_metrics_from_one_column_or_two(store, tmp_path, columns):
    case = Classifier(tmp_path, classes=columns, noise=0.5)

    def odds(z):
        return z[:, 0] if columns == 1 else z[:, 1] - z[:, 0]

    oracles = {
        "accuracy": lambda z: metrics.accuracy_score(case.labels, odds(z) > 0),
        "f1": lambda z: metrics.f1_score(case.labels, odds(z) > 0),
        "auc": lambda z: metrics.roc_auc_score(case.labels, odds(z)),
    }
    evaluation = compared(store, case.job(metric=list(oracles)), case.other)
    assert_matches(evaluation, oracles, case)
    assert evaluation.drifts[0].output.kind == ("values" if columns == 1 else "logits")


def test_regression_metrics_know_their_direction(store, tmp_path):
    case = Classifier(tmp_path, classes=1, noise=0.5, output="y")
    y = case.truth[:, 0].round(1)  # with ties
    oracles = {
        "mae": lambda z: metrics.mean_absolute_error(y, z),
        "rmse": lambda z: metrics.root_mean_squared_error(y, z),
        "spearman": lambda z: stats.spearmanr(y, z[:, 0]).statistic,
    }
    evaluation = compared(store, case.job(y, metric=list(oracles)), case.other)
    assert_matches(evaluation, oracles, case)
    assert all(result.drop.low > 0 for result in evaluation.metrics)
    assert [m.name for m in compared(store, case.job(y), case.other).metrics] == ["rmse"]


def test_one_hot_labels_and_probabilities_read_as_classes(store, tmp_path):
    case = Classifier(tmp_path)
    weight = np.linalg.lstsq(case.x, case.expected)[0]
    text = "(float[b, 8] x) => (float[b, 6] y) { z = MatMul(x, w) y = Softmax(z) }"
    model = save(tmp_path / "soft.onnx", text, w=weight)
    other = save(tmp_path / "cool.onnx", text, w=weight * 0.8)
    job = job_for(model, {"x": case.x, "label": np.eye(6)[case.labels]})
    evaluation = compared(store, job, other)
    p, q = special.softmax(case.expected, 1), special.softmax(0.8 * case.expected, 1)
    assert evaluation.drifts[0].kl == pytest.approx(stats.entropy(p, q, axis=1).mean(), rel=1e-3)
    assert evaluation.metrics[0].baseline == pytest.approx((p.argmax(1) == case.labels).mean())


def token_model(path, table, output):
    signature = f"(int64[b, t] input_ids, int64[b, t] attention_mask) => (float[b, t, n] {output})"
    return save(path, f"{signature} {{ {output} = Gather(table, input_ids) }}", table=table)


def padded_text(rows=60, length=12, words=40):
    """Each word is followed by the next. Word 0 pads."""
    random = np.random.default_rng(1)
    ids = (random.integers(0, words, (rows, 1)) + np.arange(length)) % (words - 1) + 1
    mask = (np.arange(length) < random.integers(3, length + 1, (rows, 1))).astype(np.int64)
    texts = np.unique(ids * mask, axis=0)
    return texts, (texts > 0).astype(np.int64)


def test_a_language_model_gets_perplexity_unasked_and_padding_never_counts(store, tmp_path):
    (ids, mask), random = padded_text(), np.random.default_rng(2)
    table = 5 * np.roll(np.eye(40), 1, 1) + random.normal(size=(40, 40))
    disturbed = table + 0.2 * random.normal(size=table.shape)
    table[0], disturbed[0] = np.nan, 1e6
    model = token_model(tmp_path / "a.onnx", table, "logits")
    job = job_for(model, {"input_ids": ids, "attention_mask": mask})
    evaluation = compared(store, job, token_model(tmp_path / "b.onnx", disturbed, "logits"))

    seen, following = ids[:, :-1][mask[:, 1:] > 0], ids[:, 1:][mask[:, 1:] > 0]
    p, q = (special.softmax(np.nan_to_num(t), 1) for t in (table, disturbed))
    (result,), real = evaluation.metrics, ids[mask > 0]
    assert result.name == "perplexity"
    assert result.baseline == pytest.approx(np.exp(-np.log(p[seen, following]).mean()), rel=1e-5)
    assert result.value == pytest.approx(np.exp(-np.log(q[seen, following]).mean()), rel=1e-5)
    kl = stats.entropy(p[real], q[real], axis=1).mean()
    assert evaluation.drifts[0].kl == pytest.approx(kl, rel=1e-4)


def test_a_masked_language_model_gets_no_perplexity(store, tmp_path):
    ids, mask = padded_text()
    model = token_model(tmp_path / "a.onnx", 9 * np.eye(40), "logits")
    job = job_for(model, {"input_ids": ids, "attention_mask": mask})
    assert compared(store, job, model).metrics == ()


def test_token_labels_skip_padding_and_ignored_tokens(store, tmp_path):
    (ids, mask), table = padded_text(), np.random.default_rng(3).normal(size=(40, 5))
    labels = table.argmax(1)[ids]
    labels[:, 0], labels[::2, 1] = -100, 0
    model = token_model(tmp_path / "a.onnx", table, "logits")
    job = job_for(model, {"input_ids": ids, "attention_mask": mask, "label": labels})
    kept = (mask > 0) & (labels >= 0)
    expected = metrics.accuracy_score(labels[kept], table.argmax(1)[ids][kept])
    assert compared(store, job, model).metrics[0].baseline == pytest.approx(expected)


def test_pairs_are_scored_by_the_cosine_of_mean_pooled_embeddings(store, tmp_path):
    random = np.random.default_rng(4)
    table = random.normal(size=(9, 16))
    disturbed = table + 0.3 * random.normal(size=table.shape)
    pairs = [[random.integers(4, 9, random.integers(2, 9)) for _ in "ab"] for _ in range(70)]

    def pooled(embeddings):
        vectors = np.array([[embeddings[[1, *t, 2]].mean(0) for t in pair] for pair in pairs])
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    a, b = pooled(table), pooled(disturbed)
    scores = a.prod(1).sum(1) + 0.05 * random.normal(size=70)
    lines = [
        ",".join([*(" ".join("abcde"[i - 4] for i in text) for text in pair), str(score)])
        for pair, score in zip(pairs, scores, strict=True)
    ]
    (tmp_path / "pairs.csv").write_text("\n".join(["text,second,score", *lines]))
    (tmp_path / "spare.csv").write_text("text,second,score\na,a,1\n")
    data = {
        "calibration": str(tmp_path / "spare.csv"),
        "evaluation": str(tmp_path / "pairs.csv"),
        "label": "score",
        "text": {"pair": "second", "tokenizer": str(write_tokenizer(tmp_path))},
    }
    model = token_model(tmp_path / "a.onnx", table, "last_hidden_state")
    other = token_model(tmp_path / "b.onnx", disturbed, "last_hidden_state")
    evaluation = compared(store, job_for(model, {}, data), other)
    expected = stats.spearmanr(scores, b.prod(1).sum(1)).statistic
    assert evaluation.metrics[0].value == pytest.approx(expected)
    distance = cosine_distance(a.reshape(-1, 16), b.reshape(-1, 16))
    assert evaluation.drifts[0].cosine_distance == pytest.approx(distance, 1e-4)


HOOKS = """
import numpy as np

def predict(model, row):
    logits = model({"x": row["x"][None]})["logits"]
    logits *= 2  # in place, as hooks do
    return logits[0]

def errors(predictions, rows):
    wrong = np.mean([p.argmax() != row["label"] for p, row in zip(predictions, rows)])
    return {"wrong": wrong, "right": 1 - wrong}
"""


@pytest.mark.parametrize("driven", [False, True])
def test_hooks_agree_with_the_built_in_metric(store, tmp_path, driven):
    case = Classifier(tmp_path, noise=0.4, rows=100)
    plain = compared(store, case.job(), case.other)
    (tmp_path / "hooks.py").write_text(HOOKS)
    hook = {"call": f"{tmp_path}/hooks.py:errors", "lower_is_better": ["wrong"]}
    data = {"predict": f"{tmp_path}/hooks.py:predict"} if driven else {}
    evaluation = compared(store, case.job(data=data, metric=["accuracy", hook]), case.other)
    assert [result.name for result in evaluation.metrics] == ["accuracy", "wrong", "right"]
    assert plain.metrics[0].loss.estimate > 0
    for result in evaluation.metrics:
        assert result.loss.estimate == pytest.approx(plain.metrics[0].loss.estimate)
        assert result.loss.low < result.loss.estimate < result.loss.high
    assert evaluation.drifts[0].sqnr_db == pytest.approx(plain.drifts[0].sqnr_db, rel=1e-4)


def test_a_hook_that_names_no_such_value_is_bad_input(store, tmp_path):
    case = Classifier(tmp_path, rows=40)
    (tmp_path / "hooks.py").write_text(HOOKS)
    hook = {"call": f"{tmp_path}/hooks.py:errors", "lower_is_better": ["wrnog"]}
    with pytest.raises(BadInput, match="returns wrong, right, but lower_is_better names wrnog"):
        compared(store, case.job(metric=hook), case.other)


def test_the_interval_of_a_mean_is_students():
    values = np.random.default_rng(5).normal(size=50)
    found = jackknife(lambda kept: values[kept].mean(), np.arange(50), blocks=200)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_rows_of_one_group_count_as_one_in_the_interval(store, tmp_path):
    case = Classifier(tmp_path, noise=0.5, rows=40)
    arrays = {"x": case.x, "label": case.labels, "patient": np.arange(40)}
    arrays = {name: np.repeat(array, 9, 0) for name, array in arrays.items()}
    arrays["x"] += np.random.default_rng(0).normal(0, 1e-4, arrays["x"].shape)

    def width(**data):
        loss = compared(store, job_for(case.model, arrays, data), case.other).metrics[0].loss
        return loss.high - loss.low

    assert width(group="patient") > 2 * width()


def test_no_changed_row_does_not_prove_that_there_is_no_drop(store, tmp_path):
    case = Classifier(tmp_path, rows=40)
    loss = compared(store, case.job(), case.model).metrics[0].loss
    assert loss.estimate == 0
    assert loss.high > 1 / 40


@pytest.mark.parametrize("count", [6, 15, 40, 200])
def test_the_interval_of_a_median_covers_it_95_times_in_100(count):
    outside = int(median_interval(range(count)).low)
    assert 0.95 <= 1 - 2 * stats.binom.cdf(outside, count, 0.5) < 0.995
