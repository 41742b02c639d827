"""Know a row by what the model would be fed, however the row is spelled."""

import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import xxhash

from quantmill.data.tensors import Array, Feeds, parse_cell
from quantmill.data.tokens import padding_mask, token_matrix

_EXACT = 1 << 53  # float64 holds every integer below this


def identity(feeds: Sequence[Feeds], cells: Sequence[Any] = ()) -> int:
    """Hash a row's feeds, and the cells that a hook makes further feeds of."""
    digest = xxhash.xxh3_64()
    arrays = [array for feed in feeds for array in _unpadded(feed)]
    pieces = [piece for cell in cells for piece in _pieces(cell)]
    for piece in [*map(_array_bytes, arrays), *pieces]:
        digest.update(len(piece).to_bytes(8))
        digest.update(piece)
    return digest.intdigest()


def _unpadded(feed: Feeds) -> list[Array]:
    arrays, mask = [feed[name] for name in sorted(feed)], padding_mask(feed)
    if mask is None or (mask != token_matrix(feed, "attention_mask")).any():
        return arrays  # a mask of other values than 0 and 1 may mean anything
    return [mask.sum(1), *(a[mask] if a.shape[:2] == mask.shape else a for a in arrays)]


def _array_bytes(array: Array) -> bytes:
    if array.dtype.kind in "OSU":
        return repr(array.tolist()).encode()
    if array.dtype.kind == "f":  # one zero, and one NaN
        array = np.where(np.isnan(array), array.dtype.type("nan"), array + 0)
    return repr(array.shape).encode() + array.tobytes()


def _pieces(value: Any) -> Iterator[bytes]:
    """A cell's content. With no input to give it a type, a number counts by its value."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = parse_cell(value)
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, str | os.PathLike):
        yield repr(str(value)).encode()
    elif isinstance(value, Mapping):
        yield from _pieces([[str(key), value[key]] for key in sorted(value, key=str)])
    elif (numbers := _numbers(value)) is not None:
        yield _array_bytes(numbers)
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        yield b"["
        for item in value:
            yield from _pieces(item)
        yield b"]"
    else:
        try:
            yield pickle.dumps(value)  # only hashed, never loaded
        except (pickle.PicklingError, TypeError, AttributeError):
            yield os.urandom(16)  # what cannot be compared is no repeat


def _numbers(value: Any) -> Array | None:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        return None
    if array.dtype.kind not in "biuf":
        return None
    wide = array.astype(np.float64)
    is_exact = array.dtype.kind == "f" or np.abs(wide).max(initial=0) < _EXACT
    return wide if is_exact else array
