"""Turn a cell into an array of the type and shape that a model's input wants."""

import json
import math
import os
import reprlib
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantmill.data.access import suffix_of
from quantmill.data.arrays import load_arrays
from quantmill.data.rows import UNNAMED
from quantmill.errors import BadInput
from quantmill.graph.records import TensorInfo

Array = NDArray[Any]
Feeds = dict[str, Array]
_LARGEST = float(np.finfo(np.float32).max)
_TRUTHS = {"true": 1, "false": 0}


def parse_cell(text: str) -> Any:
    """The number, truth value or JSON list that a table's cell spells; else a ValueError."""
    if not text.isascii():  # full-width digits, or a typeset minus
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    word = text.strip().lower()
    if word in _TRUTHS:
        return _TRUTHS[word]
    if word.startswith("["):
        return json.loads(text)
    if "_" in word:  # Python reads 1_0 as ten
        raise ValueError(text)
    return int(word) if word.lstrip("+-").isdigit() else float(text)


def fixed_length(info: TensorInfo, axis: int) -> int | None:
    length = info.shape[axis] if info.shape and axis < len(info.shape) else None
    return length if isinstance(length, int) and length >= 0 else None


def shape_text(info: TensorInfo) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in info.shape or ()) + "]"


def takes_text(info: TensorInfo) -> bool:
    return info.dtype in ("object", "str", "string")


def typed(value: Any, info: TensorInfo, place: str) -> Array:
    """The value in the input's type, unless that would change its meaning."""
    if takes_text(info):
        return np.asarray(value).astype(str).astype(object)
    try:
        numbers = _numbers(value)
        if info.dtype == "float32" and type(numbers) in (int, float) and abs(numbers) <= _LARGEST:
            return np.array(numbers, np.float32)  # most cells of a table: the checks cost more
        array = np.asarray(numbers)
    except BadInput:
        raise
    except (ValueError, RecursionError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf" and array.dtype.name != info.dtype:
        shown = reprlib.repr(str(value) if isinstance(value, str) else value)
        raise BadInput(
            f"{place}: input {info.name} needs numbers in a regular shape, not {shown}. "
            "Write numbers as -1234.5; for text or images, set data.text or data.image."
        )
    if array.dtype.isnative and array.dtype.name == info.dtype:
        return array
    wanted = np.dtype(info.dtype)
    if array.dtype == np.uint8 and wanted.kind == "f":
        raise BadInput(
            f"{place}: input {info.name} takes {wanted}, not uint8. Convert the values; "
            "if they are pixels, data.image can scale them."
        )
    with np.errstate(all="ignore"):
        cast = array.astype(wanted)
    is_same = np.isfinite(cast) == np.isfinite(array) if wanted.kind == "f" else cast == array
    if not is_same.all():
        raise BadInput(
            f"{place}: input {info.name} takes {wanted}, which cannot hold {array[~is_same][0]}."
        )
    return cast


def _numbers(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str):
        return value
    try:
        return parse_cell(value)
    except ValueError:
        if suffix_of(value) != ".npy":
            raise
    return load_arrays(value, value)[UNNAMED]


def shaped(array: Array, info: TensorInfo, place: str, *, whole: bool) -> Array:
    """A whole feed as it is, or one sample with a batch axis of length 1."""
    if info.shape is None:
        return array if whole else array[None]
    if not (whole or array.ndim) and info.shape[1:] in ((), (1,)):  # a table's cell
        return array.reshape((1,) * max(1, len(info.shape)))
    wanted = [fixed_length(info, axis) for axis in range(0 if whole else 1, len(info.shape))]
    given = array.shape
    if len(given) != len(wanted) and None not in wanted:
        sizes = [size or 0 for size in wanted]
        is_flat = len(given) <= 1 and array.size == math.prod(sizes)
        if is_flat or [n for n in given if n != 1] == [n for n in sizes if n != 1]:
            array = array.reshape(sizes)
    pairs = zip(wanted, array.shape, strict=False)
    if array.ndim != len(wanted) or any(size not in (None, found) for size, found in pairs):
        raise BadInput(
            f"{place}: input {info.name} has the shape {shape_text(info)}, which a sample of shape "
            f"{list(given)} does not fit. Check the order of the axes; samples lie along axis 0."
        )
    return array if whole else array[None]
