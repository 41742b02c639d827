"""Error and task metrics, from predictions. Nothing here comes from Quantmill."""

import numpy as np

ERROR_NAMES = {
    "classify": "KL",
    "embed": "1 - cosine",
    "rank": "score change",
    "language": "token loss change",
}


def log_softmax(logits):
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def predict(task, output, feed):
    """The little of one output that scoring needs, as rows to append to those before."""
    if task == "embed":
        return output.mean(axis=1)  # [1, tokens, width]; feeds are never padded
    if task == "language":
        following = feed["input_ids"][0, 1:]
        return -log_softmax(output[0, :-1])[np.arange(len(following)), following]
    return output


def cosine(a, b):
    return (a * b).sum(axis=-1) / (np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1))


def error(task, reference, predictions):
    """Distance from the float model's predictions."""
    reference, predictions = reference.astype(np.float64), predictions.astype(np.float64)
    if task == "classify":
        p, q = log_softmax(reference), log_softmax(predictions)
        return float((np.exp(p) * (p - q)).sum(axis=-1).mean())
    if task == "embed":
        return float((1 - cosine(reference, predictions)).mean())
    return float(np.abs(predictions - reference).mean())


def task_metric(task, predictions, rows):
    """The name and value of the metric, or (None, None) where the data has none for the task."""
    if task == "language":
        return "perplexity", float(np.exp(predictions.mean(dtype=np.float64)))
    if task == "classify":
        labels = [int(row["label"]) for row in rows]
        return "accuracy", float((predictions.argmax(axis=-1) == labels).mean())
    if "score" not in rows[0]:
        return None, None
    from scipy.stats import spearmanr

    scores = cosine(predictions[::2], predictions[1::2]) if task == "embed" else predictions[:, 0]
    return "spearman", float(spearmanr(scores, [float(row["score"]) for row in rows]).statistic)


def relative_drop(metric, reference, value):
    """Positive when worse."""
    change = value / reference - 1
    return change if metric == "perplexity" else -change
