import numpy as np
import pytest

from benchmarks.losses import changed_neighbours, task_losses


def on_circle(*degrees):
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=1)


def test_changed_answers_count_even_when_accuracy_holds():
    rows = [{"label": "0"}] * 4
    found = task_losses("classify", np.eye(2)[[0, 0, 0, 1]], np.eye(2)[[0, 0, 1, 0]], rows)
    assert found == {"accuracy": 0, "changed answers": 8}


def test_perplexity_may_rise_by_two_percent():
    reference = np.log([10.0, 40.0])
    found = task_losses("language", reference, reference + np.log(1.04), [])
    assert found == pytest.approx({"perplexity": 2})


def test_a_reranker_is_judged_by_its_correlation():
    rows = [{"score": score} for score in "123"]
    found = task_losses("rank", np.array([[1], [2], [3]]), np.array([[1], [3], [2]]), rows)
    assert found == pytest.approx({"spearman": 50})


def test_embeddings_without_scores_are_judged_by_their_neighbours():
    found = task_losses("embed", on_circle(0, 10, 30, 90), on_circle(0, 20, 30, 90), [{}] * 4)
    assert found == pytest.approx({"changed neighbours": (1 / 4) / 0.2})


def test_neighbours_are_sought_among_a_files_own_embeddings():
    assert changed_neighbours(on_circle(0, 10, 30), 5 * on_circle(90, 100, 120)) == 0


def test_a_repeated_input_is_not_its_own_neighbour():
    reference, predicted = on_circle(0, 10, 10, 30), on_circle(0, 20, 20, 30)
    assert changed_neighbours(reference, predicted) == pytest.approx(1 / 3)
