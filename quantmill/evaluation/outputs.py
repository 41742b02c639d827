"""Put an output in the forms in which it is compared."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from quantmill.data.tensors import Array, Feeds
from quantmill.data.tokens import padding_mask, token_ids
from quantmill.evaluation.records import OutputReading

NARROW = 64  # columns; with fewer, the values cannot show whether they are classes
WIDEST_EMBEDDING = 8192  # a wider row is a vocabulary, a picture or a sound
_LEAST_PROBABILITY = 1e-6
_MARK = 1e38  # the end of float32, which masks use in place of infinity


class Pass(NamedTuple):
    """One run of a model, less any rows that only filled its batch."""

    outputs: Mapping[str, Array]
    mask: Array | None = None  # [rows, tokens]; False on padding
    tokens: Array | None = None  # [rows, tokens]
    rows: int = 1  # samples in the run

    @classmethod
    def of(cls, feeds: Feeds, outputs: Mapping[str, Any], rows: int = 1) -> "Pass":
        arrays = {name: as_array(value) for name, value in outputs.items()}
        return cls(arrays, padding_mask(feeds), token_ids(feeds), rows)

    def first_rows(self, count: int, fed: int) -> "Pass":
        outputs = {name: x[:count] if len(x) == fed else x for name, x in self.outputs.items()}
        mask, tokens = (None if x is None else x[:count] for x in (self.mask, self.tokens))
        return Pass(outputs, mask, tokens, count)


def as_array(value: Any) -> Array:
    """Sequences and maps, such as scikit-learn's class probabilities, become arrays too."""
    if isinstance(value, dict):
        return np.array(list(value.values()))
    if isinstance(value, list):
        parts = [as_array(item) for item in value]
        if len({part.shape for part in parts}) > 1:
            return np.concatenate([part.ravel() for part in parts])
        return np.array(parts)
    array = np.atleast_1d(np.asarray(() if value is None else value))
    if array.dtype == object:
        return array.astype(str)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def is_single_column(array: Array, axis: int) -> bool:
    return array.ndim < 2 or array.shape[axis] == 1


def is_ordinary(array: Array) -> Array:
    """False for NaN, infinity and what stands for it. These must match, and have no size."""
    return np.asarray(np.abs(array) < _MARK)


def kept_tokens(reading: OutputReading, run: Pass) -> Array | None:
    """The mask, shaped to broadcast over the output; None if nothing is padding."""
    array, mask = run.outputs[reading.name], run.mask
    if not reading.token_axis or mask is None or mask.all() or array.shape[:2] != mask.shape:
        return None
    return mask.reshape(*mask.shape, *[1] * (array.ndim - 2))


def by_row(array: Array, run: Pass) -> Array:
    """[rows, ...]. An output that has no axis of samples is one row as a whole."""
    return array if array.shape[:1] == (run.rows,) else array[None]


def units(reading: OutputReading, run: Pass) -> tuple[Array, Array]:
    """[units, ...], and the row of each. A unit is a sample, or a token that is not padding."""
    array = run.outputs[reading.name]
    if not reading.token_axis or array.ndim < 2:
        array = by_row(array, run)
        return array, np.arange(len(array))
    rows = np.arange(len(array)).repeat(array.shape[1])
    array = array.reshape(len(rows), *array.shape[2:])
    kept = kept_tokens(reading, run)
    return (array, rows) if kept is None else (array[kept.ravel()], rows[kept.ravel()])


def logits(reading: OutputReading, run: Pass) -> Array:
    """[..., classes]. A single column is the log odds of the second of two classes."""
    array = run.outputs[reading.name]
    is_single = is_single_column(array, reading.axis)
    array = array[:, None] if array.ndim < 2 else np.moveaxis(array, reading.axis, -1)
    if array.size < 1 << 17 or array.dtype.kind != "f":
        array = array.astype(np.float64)
    if is_single:
        other = 1 - array if reading.probabilities else np.zeros_like(array)
        array = np.concatenate([other, array], -1)
    if reading.probabilities:
        array = np.log(np.maximum(array, _LEAST_PROBABILITY))
    elif not is_single and array.ndim == 2 and (kept := kept_tokens(reading, run)) is not None:
        array = np.where(kept, array, -np.inf)  # the classes are the tokens
    return array


def embeddings(reading: OutputReading, run: Pass) -> Array:
    """[..., features]. Text is mean-pooled over its mask."""
    array = run.outputs[reading.name].astype(np.float64)
    if reading.token_axis == 1 and array.ndim == 3:
        kept = kept_tokens(reading, run)
        if kept is None:
            return np.asarray(array.mean(1))
        return np.asarray(np.where(kept, array, 0).sum(1) / np.maximum(kept.sum(1), 1))
    return np.moveaxis(array, reading.axis, -1)


def directions(reading: OutputReading, run: Pass) -> Array:
    """[rows, ..., features]: the embeddings at unit length, or zero."""
    vectors = np.atleast_2d(embeddings(reading, run))
    vectors = np.where(is_ordinary(vectors), by_row(vectors, run), 0)
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return np.asarray(vectors / np.where(lengths == 0, 1, lengths))


def cosine(a: Array, b: Array) -> Array:
    """Along the last axis. Two zero vectors agree; a zero vector and any other do not."""
    norms = np.sqrt((a * a).sum(-1) * (b * b).sum(-1))
    same = (a == b).all(-1)
    return np.where(same, 1.0, (a * b).sum(-1) / np.where(norms == 0, 1, norms))
