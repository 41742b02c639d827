"""Work out what each output is, and put it in the form in which it is compared."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from quantmill.config.metrics import Kind, OutputConfig
from quantmill.data.tensors import Array, Feeds
from quantmill.data.tokens import padding_mask, token_matrix
from quantmill.errors import BadInput
from quantmill.evaluation.records import OutputReading
from quantmill.graph.records import TensorInfo

_CACHE = re.compile(r"present|past|new_(past|cache)|.*key_value", re.IGNORECASE)
_EMBEDDING = re.compile(r"embed|hidden|pool|feature|encoding", re.IGNORECASE)
_WIDEST_LOGITS = 20  # a row with a greater standard deviation is no input to a softmax
_LEAST_PROBABILITY = 1e-6


class Pass(NamedTuple):
    """One run of a model, less any rows that only filled its batch."""

    outputs: Mapping[str, Array]
    mask: Array | None = None  # [rows, tokens]; False on padding
    tokens: Array | None = None  # [rows, tokens]

    @classmethod
    def of(cls, feeds: Feeds, outputs: Mapping[str, Any]) -> "Pass":
        arrays = {name: as_array(value) for name, value in outputs.items()}
        tokens = token_matrix(feeds, "input_ids")
        if tokens is None and len(feeds) == 1:
            (tokens,) = feeds.values()
        is_text = tokens is not None and np.ndim(tokens) == 2 and tokens.dtype.kind in "iu"
        return cls(arrays, padding_mask(feeds), tokens if is_text else None)

    def first_rows(self, count: int, fed: int) -> "Pass":
        outputs = {name: x[:count] if len(x) == fed else x for name, x in self.outputs.items()}
        return Pass(outputs, *(None if x is None else x[:count] for x in (self.mask, self.tokens)))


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


def read_output(info: TensorInfo, stated: OutputConfig, passes: Sequence[Pass]) -> OutputReading:
    """By the job's word, else by the output's type, name and values."""
    seen = [each.outputs[info.name] for each in passes]
    rank, is_float = seen[0].ndim, seen[0].dtype.kind == "f"
    if stated.axis is not None and not -rank <= stated.axis < rank:
        raise BadInput(f"outputs.{info.name}.axis is {stated.axis}, but its rank is {rank}.")
    if not is_float:
        if stated.kind not in (None, "labels") and seen[0].dtype.kind not in "iu":
            raise BadInput(f"outputs.{info.name} holds no numbers, so its kind must be labels.")
        return OutputReading(name=info.name, kind=stated.kind or "labels")

    kind = stated.kind or _kind_by_name(info.name)
    is_picture = rank > 3 and kind != "cache" and seen[0].shape[-1] >= seen[0].shape[1]
    axis = stated.axis if stated.axis is not None else 1 if is_picture else -1
    is_single = is_single_column(seen[0], axis)
    in_unit_range = all(np.all((x >= 0) & (x <= 1)) for x in seen)
    sums_to_one = in_unit_range and all(np.allclose(x.sum(axis), 1, atol=2e-3) for x in seen)
    token_axis = _token_axis(info, kind, passes)
    doubtful = False
    if stated.kind is None and is_single:
        kind = "values"
    elif kind is None and sums_to_one:
        kind = "logits"
    elif kind is None and not in_unit_range and (rank == 2 or token_axis):
        doubtful = all(x.size and x.std(axis).mean() <= _WIDEST_LOGITS for x in seen)
    return OutputReading(
        name=info.name,
        kind=kind or "values",
        axis=axis,
        token_axis=token_axis,
        probabilities=in_unit_range and (is_single or sums_to_one),
        doubtful=doubtful,
    )


def _kind_by_name(name: str) -> Kind | None:
    if _CACHE.match(name):
        return "cache"
    if "logit" in name.lower():
        return "logits"
    return "embedding" if _EMBEDDING.search(name) else None


def _token_axis(info: TensorInfo, kind: Kind | None, passes: Sequence[Pass]) -> int | None:
    rank = passes[0].outputs[info.name].ndim
    axis = rank - 2 if kind == "cache" else 1
    if not 0 < axis < rank:
        return None
    if rank == 2:  # its width may equal a fixed number of tokens by accident
        is_fixed = bool(info.shape) and isinstance((info.shape or ())[-1], int)
        if is_fixed and not re.search("start|end", info.name):
            return None
    for each in passes:
        tokens = each.tokens if each.mask is None else each.mask
        if tokens is None or each.outputs[info.name].shape[axis] != tokens.shape[1]:
            return None
    return axis


def is_single_column(array: Array, axis: int) -> bool:
    return array.ndim < 2 or array.shape[axis] == 1


def kept_tokens(reading: OutputReading, run: Pass) -> Array | None:
    """The mask, shaped to broadcast over the output; None if nothing is padding."""
    array, axis = run.outputs[reading.name], reading.token_axis
    if axis is None or run.mask is None or run.mask.all() or array.shape[axis] != run.mask.shape[1]:
        return None
    shape = [1] * array.ndim
    shape[1 if array.ndim == 5 else 0], shape[axis] = run.mask.shape  # keys and values may lead
    return run.mask.reshape(shape)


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


def cosine(a: Array, b: Array) -> Array:
    """Along the last axis. Two zero vectors agree; a zero vector and any other do not."""
    norms = np.sqrt((a * a).sum(-1) * (b * b).sum(-1))
    same = (a == b).all(-1)
    return np.where(same, 1.0, (a * b).sum(-1) / np.where(norms == 0, 1, norms))
