"""How many of float's decisions a model keeps: classes, tags and nearest neighbours."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from quantmill.data.tensors import Array
from quantmill.evaluation.intervals import least_share
from quantmill.evaluation.outputs import NARROW
from quantmill.evaluation.records import Kept
from quantmill.evaluation.spread import Tags

MAX_NEIGHBOURS = 1024  # rows among which they are sought
_FEWEST_POOLED = 4  # fewer answers may all be one row's


@dataclass
class Votes:
    """How often each answer was given: by float, by the model, and by both at once."""

    expected: Counter[str] = field(default_factory=Counter)
    actual: Counter[str] = field(default_factory=Counter)
    both: Counter[str] = field(default_factory=Counter)
    # The rows in which float gave it. The pixels or tokens of one row are no separate evidence.
    rows: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Votes") -> None:
        self.expected.update(other.expected)
        self.actual.update(other.actual)
        self.both.update(other.both)
        self.rows.update(other.rows)

    def worst(self, row_count: int, usual: set[str], singly: bool = True) -> Kept | None:
        """The answer that suffers most, or all those together that are not `usual`."""
        certainty = 1 + math.sqrt(2 * math.log(max(len(self.expected), 1)))  # the worst of many
        found = [self._of(name, [name], row_count, certainty) for name in self.expected if singly]
        others = [name for name in self.expected | self.actual if name not in usual]
        if sum(self.rows[name] for name in others) >= _FEWEST_POOLED:
            what = others[0] if len(others) == 1 else "the less usual answers"
            found.insert(0, self._of(what, others, row_count, 1))
        return min(found, key=lambda kept: kept.at_most, default=None)

    def _of(self, what: str, names: list[str], row_count: int, certainty: float) -> Kept:
        """The lower of recall and precision."""
        expected, actual, both, rows = (
            sum(counts[name] for name in names)
            for counts in (self.expected, self.actual, self.both, self.rows)
        )
        share = both / max(expected, actual)
        evidence = min(rows * max(actual / expected, 1), row_count)
        return _kept(what, share, evidence, certainty)


def _kept(what: str, share: float, rows: float, certainty: float) -> Kept:
    """One changed row is forgiven: float itself may have been in doubt there."""
    lost = least_share(max(1 - share - 1 / rows, 0), rows, certainty)
    return Kept(what=what, share=share, at_most=1 - lost)


def class_votes(expected: Array, actual: Array, rows: Array) -> Votes:
    """Each of these is flat: an answer for each unit, and the row that it is in."""
    answers, index = np.unique(np.concatenate([expected, actual]), return_inverse=True)
    a, b = np.split(index, 2)
    in_rows = np.unique(rows * len(answers) + a) % len(answers)
    names = [f"class {answer}" for answer in answers.tolist()]
    counts = (np.bincount(x, minlength=len(answers)) for x in (a, b, a[a == b], in_rows))
    return Votes(*(_counter(names, each) for each in counts))


def worst_class(votes: Votes, row_count: int, is_vocabulary: bool) -> Kept | None:
    """Texts repeat their phrases, so one close call between two words would count many times."""
    usual = {name for name, _ in votes.expected.most_common(1)}
    return votes.worst(row_count, usual, singly=not is_vocabulary)


_WHOLE_ROWS = "the rows' whole sets of tags"


def tag_votes(tags: Tags, expected: Array, actual: Array, rows: Array) -> Votes:
    """For [units, ...] arrays, and the row of each unit."""
    a, b = (
        np.moveaxis(x, tags.axis, -1).reshape(len(x), -1, tags.length)[..., tags.columns]
        >= tags.thresholds
        for x in (expected, actual)
    )
    starts, votes = np.flatnonzero(np.diff(rows, prepend=-1)), Votes()
    for word, (own, other) in {"yes": (a, b), "no": (~a, ~b)}.items():
        names = [f"{word} in column {column}" for column in tags.columns.tolist()]
        in_rows = np.logical_or.reduceat(own.any(1), starts).sum(0)
        counts = (own.sum((0, 1)), other.sum((0, 1)), (own & other).sum((0, 1)), in_rows)
        votes.add(Votes(*(_counter(names, each) for each in counts)))
    if a.shape[:2] == (len(starts), 1) and tags.length < NARROW:
        counts = (len(a), len(a), (a == b).all((1, 2)).sum(), len(a))
        votes.add(Votes(*(Counter({_WHOLE_ROWS: int(count)}) for count in counts)))
    return votes


def worst_tag(votes: Votes, row_count: int) -> Kept | None:
    """In each column the commoner of yes and no is the usual answer."""
    usual: dict[str, str] = {}
    for name, _ in votes.expected.most_common():
        usual.setdefault(name.partition(" ")[2], name)
    return votes.worst(row_count, set(usual.values()))


def _counter(names: list[str], counts: Array) -> Counter[str]:
    return Counter({names[index]: int(counts[index]) for index in np.flatnonzero(counts)})


def neighbours_kept(expected: Array, actual: Array) -> Kept:
    """The share of [rows, features] whose nearest other row, by cosine, is still the nearest."""
    before, after = (_distances(vectors) for vectors in (expected, actual))
    chosen = np.take_along_axis(before, after.argmin(1)[:, None], 1)[:, 0]
    share = float(np.mean(chosen <= before.min(1) + 1e-12))  # of equal rows, any will do
    return _kept("nearest neighbours", share, len(expected), 1)


def _distances(vectors: Array) -> Array:
    unit = vectors.astype(np.float64)
    unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1e-300)
    distances = 1 - unit @ unit.T
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances)
