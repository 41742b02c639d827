import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy

from benchmarks import measures


def test_classifier_error_is_the_mean_kl_divergence_from_float():
    reference, other = np.random.default_rng(0).normal(0, 3, (2, 20, 7))
    expected = entropy(softmax(reference, axis=1), softmax(other, axis=1), axis=1).mean()
    assert measures.error("classify", reference, other + 1000) == pytest.approx(expected)


def test_embedding_error_ignores_length_and_pools_over_tokens():
    reference = measures.predict("embed", np.array([[[2.0, 1.0], [0.0, -1.0]]]), {})
    assert measures.error("embed", reference, np.array([[5.0, 5.0]])) == pytest.approx(1 - 0.5**0.5)


def test_each_position_is_scored_on_the_token_that_follows_it():
    logits = np.log([[[0.5, 0.25, 0.25], [0.125, 0.125, 0.75], [0.9, 0.05, 0.05]]])
    losses = measures.predict("language", logits, {"input_ids": np.array([[2, 0, 1]])})
    assert losses == pytest.approx(np.log([2, 8]))
    assert measures.task_metric("language", losses, []) == ("perplexity", pytest.approx(4))
    assert measures.error("language", losses, losses + np.array([1, -1])) == pytest.approx(1)


def test_pairs_are_ranked_by_the_cosine_of_neighbouring_embeddings():
    embeddings = np.array([[1, 0], [9, 9], [0, 1], [0, 1], [1, 0], [0, 1]], float)
    rows = [{"score": "3"}, {"score": "5"}, {"score": "0"}]
    assert measures.task_metric("embed", embeddings, rows) == ("spearman", pytest.approx(1))


def test_accuracy_is_a_fraction():
    rows = [{"label": label} for label in "0122"]
    assert measures.task_metric("classify", np.eye(4), rows) == ("accuracy", 0.75)


@pytest.mark.parametrize(("metric", "value"), [("accuracy", 0.72), ("perplexity", 0.88)])
def test_a_drop_is_positive_when_worse(metric, value):
    assert measures.relative_drop(metric, 0.8, value) == pytest.approx(0.1)
