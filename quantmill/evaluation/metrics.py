"""The built-in task metrics.

Each one keeps a few numbers for each row, its scores, and not the model's outputs. A score matrix
has the number of its row in column 0, so that rows can be left out for a confidence interval.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from quantmill.data.tensors import Array
from quantmill.errors import BadInput
from quantmill.evaluation.outputs import Pass, cosine, embeddings, is_single_column, logits
from quantmill.evaluation.records import OutputReading

IGNORED_LABEL = -100  # PyTorch's mark for a token that has no label
_SIGNIFICANT = 2  # standard errors


@dataclass(frozen=True)
class Answers:
    """What a model made of a batch, and what it should have."""

    output: OutputReading
    passes: Sequence[Pass]  # one; two for pairs of texts
    labels: Array | None
    places: Sequence[str]

    @property
    def array(self) -> Array:
        return self.passes[0].outputs[self.output.name]

    def numbers(self) -> Array:
        """The labels as [rows, values]."""
        assert self.labels is not None
        try:
            numbers = np.asarray(self.labels, np.float64).reshape(len(self.places), -1)
        except ValueError:
            words = (not str(label).lstrip("-").isdigit() for label in self.labels)
            row = next((row for row, is_word in enumerate(words) if is_word), 0)
            cure = "List the names under data.classes, or give a config.json with id2label"
            raise self.problem(row, f"is not a number. {cure}") from None
        if not (finite := np.isfinite(numbers).all(1)).all():
            raise self.problem(int(finite.argmin()), "is not finite. Correct or remove the row")
        return numbers

    def problem(self, row: int, text: str) -> BadInput:
        assert self.labels is not None
        label = np.array2string(np.asarray(self.labels[row]), threshold=8)
        return BadInput(f"{self.places[row]}: the label {label} {text}.")


@dataclass(frozen=True)
class Metric:
    score: Callable[[Answers], Array]
    value: Callable[[Array], float]
    beats_chance: Callable[[Array], bool]
    higher_is_better: bool = True
    counts_hits: bool = False


def metric_named(name: str) -> Metric:
    if name.startswith("top"):
        return Metric(partial(_top_scores, int(name[3:])), _ratio, _top_beats_chance, True, True)
    return _METRICS[name]


def _table(*columns: Array | float) -> Array:
    return np.stack(np.broadcast_arrays(*columns), 1).astype(np.float64)


def check_classes(answers: Answers, labels: Array, classes: int) -> None:
    """`labels` is [rows, values]."""
    wrong = (labels != np.rint(labels)) | (labels < 0) | (labels >= classes)
    if labels.shape[1] > 1:
        wrong &= labels != IGNORED_LABEL
    if wrong.any():
        raise answers.problem(
            int(wrong.any(1).argmax()),
            f"is not one of the {classes} classes of {answers.output.name}. "
            f"Number the labels from 0 to {classes - 1}",
        )


def _classified(answers: Answers) -> tuple[Array, Array, Array]:
    """For each labelled unit (a row, token or pixel): its row, its logits and its label."""
    run, labels = answers.passes[0], answers.numbers()
    scores = logits(answers.output, run)
    classes = scores.shape[-1]
    scores = scores.reshape(len(labels), -1, classes)
    is_one_hot = labels.shape[1] == classes and np.isin(labels, (0, 1)).all()
    if scores.shape[1] == 1 and is_one_hot and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)[:, None]
    if answers.output.token_axis and 1 < labels.shape[1] < scores.shape[1]:  # the rest is padding
        scores = scores[:, : labels.shape[1]]
    if labels.shape[1] != scores.shape[1]:
        shape = list(answers.array.shape[1:])
        raise answers.problem(0, f"does not fit {answers.output.name}, {shape}. Use a metric hook")
    check_classes(answers, labels, classes)
    kept = labels != IGNORED_LABEL
    if answers.output.token_axis and run.mask is not None and scores.shape[1] > 1:
        kept &= run.mask[:, : labels.shape[1]]
    return kept.nonzero()[0], scores[kept], labels[kept].astype(np.int64)


def _confusions(answers: Answers) -> Array:
    """Row, predicted class, label, the number of classes (0 if unknown), and a count."""
    if answers.output.kind == "labels":
        assert answers.labels is not None
        predicted, labels, classes = answers.array, answers.labels, 0
        if predicted.dtype.kind in "US":
            from xxhash import xxh32_intdigest

            number = np.vectorize(lambda name: xxh32_intdigest(str(name).encode()) + 2)
            predicted, labels = number(predicted), number(labels)
        else:
            labels = answers.numbers()
        if predicted.size != labels.size:
            raise answers.problem(0, f"does not fit {answers.output.name}. Use a metric hook")
        rows = np.repeat(np.arange(len(labels)), labels.size // len(labels))
        predicted, labels = predicted.ravel(), labels.ravel()
    else:
        rows, scores, labels = _classified(answers)
        predicted, classes = scores.argmax(-1), scores.shape[-1]
    units = _table(rows, predicted, labels, classes)[labels != IGNORED_LABEL]
    if len(units) <= len(answers.places):
        return np.column_stack([units, np.ones(len(units))])
    return np.column_stack(np.unique(units, axis=0, return_counts=True))


def _per_class(scores: Array) -> tuple[Array, Array, Array, Array]:
    """The classes seen, and how often each was predicted, was the label, and was both."""
    classes, index = np.unique(scores[:, 1:3], return_inverse=True)
    (predicted, labels), counts = index.reshape(-1, 2).T, scores[:, 4]
    total = partial(np.bincount, minlength=len(classes))
    hits = total(labels, counts * (predicted == labels))
    return classes, total(predicted, counts), total(labels, counts), hits


def _accuracy(scores: Array) -> float:
    return float((scores[:, 4] * (scores[:, 1] == scores[:, 2])).sum() / scores[:, 4].sum())


def _f1(scores: Array) -> float:
    """Of class 1 where there are two classes; else the mean over classes."""
    classes, predicted, labelled, hits = _per_class(scores)
    each = 2 * hits / (predicted + labelled)
    is_binary = scores[0, 3] <= 2 and np.isin(classes, (0, 1)).all()
    return float(each[classes == 1].sum() if is_binary else each.mean())


def _classes_beat_chance(scores: Array) -> bool:
    """Against predictions that are as frequent but unrelated to the labels: Cohen's kappa."""
    count = scores[:, 4].sum()
    _, p, q, _ = (column / count for column in _per_class(scores))
    if (q > 0).sum() == 1:
        return _accuracy(scores) > 1 / max(scores[0, 3], 2)
    chance = p @ q
    spread = math.sqrt(max(chance + chance**2 - (p * q * (p + q)).sum(), 0) / count)
    return bool(_accuracy(scores) > chance + _SIGNIFICANT * spread + 0.5 / count)


def _top_scores(k: int, answers: Answers) -> Array:
    """Row, hits, units, and the share that chance would hit."""
    rows, scores, labels = _classified(answers)
    own = np.take_along_axis(scores, labels[:, None], 1)
    earlier = np.arange(scores.shape[1]) < labels[:, None]  # ties go to them, as in argmax
    rank = ((scores > own) | ((scores == own) & earlier)).sum(1)
    total = partial(np.bincount, rows, minlength=len(answers.places))
    every = np.arange(len(answers.places))
    return _table(every, total(rank < k), total(), min(k / scores.shape[1], 1))


def _ratio(scores: Array) -> float:
    return float(scores[:, 1].sum() / scores[:, 2].sum())


def _top_beats_chance(scores: Array) -> bool:
    chance, count = scores[0, 3], scores[:, 2].sum()
    spread = math.sqrt(chance * (1 - chance) / count)
    return bool(chance > 0.5 or _ratio(scores) > chance + _SIGNIFICANT * spread + 0.5 / count)


def _single_values(answers: Answers) -> Array:
    """Row, label and one number: the cosine of a pair, or the output."""
    if len(answers.passes) == 2:
        a, b = (embeddings(answers.output, run) for run in answers.passes)
        values = cosine(a, b)
    else:
        values = answers.array
    labels = answers.numbers()
    if values.size != len(labels) or labels.shape[1] != 1:
        raise BadInput(
            f"This metric needs one label and one value for each row, but {answers.output.name} "
            f"has shape {list(answers.array.shape)}. Give pairs of texts, or use a hook."
        )
    return _table(np.arange(len(labels)), labels.ravel(), values.ravel())


def _auc_scores(answers: Answers) -> Array:
    """Row, label, and the score of class 1 or of every class."""
    if len(answers.passes) == 2 or is_single_column(answers.array, answers.output.axis):
        check_classes(answers, answers.numbers(), 2)
        return _single_values(answers)
    rows, scores, labels = _classified(answers)
    if scores.shape[1] == 2:
        return _table(rows, labels, scores[:, 1] - scores[:, 0])
    return np.column_stack([rows, labels, scores - _log_sum_exp(scores)[:, None]])


def _ranks(values: Array) -> Array:
    """From 1; ties share their mean."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - (counts - 1) / 2)[index]
    return np.where(np.isnan(values), np.nan, ranks)


def _auc(scores: Array) -> float:
    """With more than two classes, the mean of each against the rest."""

    def area(values: Array, positive: Array) -> float:
        count = positive.sum()
        above = _ranks(values)[positive].sum() - count * (count + 1) / 2
        return float(above / (count * (len(values) - count)))

    labels = scores[:, 1].astype(int)
    if scores.shape[1] == 3:
        return area(scores[:, 2], labels == 1)
    return float(np.mean([area(scores[:, 2 + c], labels == c) for c in np.unique(labels)]))


def _auc_beats_chance(scores: Array) -> bool:
    counts = np.unique(scores[:, 1], return_counts=True)[1]
    variances = (len(scores) + 1) / (12 * counts * (len(scores) - counts))
    return _auc(scores) > 0.5 + _SIGNIFICANT * math.sqrt(variances.mean() / (len(counts) - 1 or 1))


def _spearman(scores: Array) -> float:
    a, b = (ranks - ranks.mean() for ranks in (_ranks(scores[:, 1]), _ranks(scores[:, 2])))
    return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()))


def _errors(power: int, answers: Answers) -> Array:
    """Row, its error to that power, its number of values, and their sum and sum of squares."""
    labels = answers.numbers()
    values = _single_values(answers)[:, 2] if len(answers.passes) == 2 else answers.array
    if values.size != labels.size:
        shape = list(values.shape[1:])
        raise answers.problem(0, f"does not fit {answers.output.name}, {shape}")
    errors = (np.abs(values.reshape(labels.shape) - labels) ** power).sum(1)
    return _table(
        np.arange(len(labels)), errors, labels.shape[1], labels.sum(1), (labels**2).sum(1)
    )


def _beats_the_mean(power: int, scores: Array) -> bool:
    count, total, squares = scores[:, 2:].sum(0)
    variance = squares / count - (total / count) ** 2
    return bool(variance <= 0 or _ratio(scores) ** (2 / power) < variance)


def _log_sum_exp(scores: Array) -> Array:
    top = scores.max(-1, keepdims=True)
    shifted = scores - top
    return np.asarray(np.log(np.exp(shifted, out=shifted).sum(-1)) + top[..., 0], np.float64)


def is_per_token(output: OutputReading, run: Pass) -> bool:
    """Does it give, for each token, a score to every token that might follow?"""
    shape = run.outputs[output.name].shape
    if run.tokens is None or len(shape) != 3 or output.kind == "labels":
        return False
    return bool(shape[:2] == run.tokens.shape and run.tokens.max(initial=0) < shape[2])


def _token_losses(answers: Answers) -> Array:
    """Row, its loss over next tokens, their number, and the size of the vocabulary."""
    run = answers.passes[0]
    if run.tokens is None or not is_per_token(answers.output, run):
        raise BadInput(
            f"perplexity needs input_ids and logits of shape [batch, tokens, vocabulary], but "
            f"{answers.output.name} has shape {list(answers.array.shape)}."
        )
    scores, following = logits(answers.output, run)[:, :-1], run.tokens[:, 1:]
    losses = _log_sum_exp(scores) - np.take_along_axis(scores, following[..., None], -1)[..., 0]
    mask = np.ones(run.tokens.shape, bool) if run.mask is None else run.mask
    kept = mask[:, :-1] & mask[:, 1:]
    totals = np.where(kept, losses, 0).sum(1)
    return _table(np.arange(len(totals)), totals, kept.sum(1), scores.shape[-1])


_METRICS = {
    "accuracy": Metric(_confusions, _accuracy, _classes_beat_chance, counts_hits=True),
    "f1": Metric(_confusions, _f1, _classes_beat_chance, counts_hits=True),
    "auc": Metric(_auc_scores, _auc, _auc_beats_chance),
    "mae": Metric(partial(_errors, 1), _ratio, partial(_beats_the_mean, 1), False),
    "rmse": Metric(
        partial(_errors, 2), lambda s: math.sqrt(_ratio(s)), partial(_beats_the_mean, 2), False
    ),
    "spearman": Metric(
        _single_values, _spearman, lambda s: _spearman(s) > _SIGNIFICANT / math.sqrt(len(s))
    ),
    "perplexity": Metric(
        _token_losses,
        lambda s: float(np.exp(_ratio(s))),
        lambda s: bool(_ratio(s) < math.log(s[0, 3])),
        higher_is_better=False,
    ),
}
