"""Measure what a benchmark model's task loses against float, as multiples of its limits."""

import numpy as np

from benchmarks import measures

MAX_DROP = 0.01  # relative, in accuracy or Spearman's correlation
MAX_PERPLEXITY_RISE = 0.02  # about what a KL of 0.02 for each token costs
MAX_CHANGED_ANSWERS = 1 / 16
MAX_CHANGED_NEIGHBOURS = 0.2
KINDS = {
    "classify": "class logits",
    "embed": "embeddings",
    "rank": "ranking scores",
    "language": "token logits",
}


def task_losses(task, reference, predicted, rows):
    """Each loss that the task and the table's `rows` allow, by name."""
    losses = {}
    metric, baseline = measures.task_metric(task, reference, rows)
    if metric:
        _, value = measures.task_metric(task, predicted, rows)
        limit = MAX_PERPLEXITY_RISE if metric == "perplexity" else MAX_DROP
        losses[metric] = measures.relative_drop(metric, baseline, value) / limit
    if task == "classify":
        changed = np.mean(reference.argmax(-1) != predicted.argmax(-1))
        losses["changed answers"] = changed / MAX_CHANGED_ANSWERS
    if task == "embed":
        changed = changed_neighbours(reference, predicted)
        losses["changed neighbours"] = changed / MAX_CHANGED_NEIGHBOURS
    return losses


def changed_neighbours(reference, predicted):
    """The share of distinct inputs whose nearest neighbour by cosine is no longer float's."""
    # Texts that differ only in case are one input too, so compare embeddings and not strings.
    _, distinct = np.unique(reference, axis=0, return_index=True)
    return np.mean(_nearest(reference[distinct]) != _nearest(predicted[distinct]))


def _nearest(embeddings):
    unit = embeddings.astype(np.float64)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    similarity = unit @ unit.T
    np.fill_diagonal(similarity, -np.inf)
    return similarity.argmax(axis=1)
