"""A row's label as a number, where it is one or names a class."""

import math
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from quantmill.data.access import read_json_object, settings_file
from quantmill.data.tensors import parse_cell
from quantmill.errors import BadInput, did_you_mean


def class_ids(classes: str | tuple[str, ...] | None) -> dict[str, int]:
    """Class names, in lower case, and their ids."""
    if isinstance(classes, str):
        listed = read_json_object(settings_file(classes, "config.json")).get("id2label")
        if not isinstance(listed, dict) or not all(map(str.isdigit, listed)):
            raise BadInput(f"data.classes: {classes} has no id2label. List the names in order.")
        names = {int(number): _plain(str(name)) for number, name in listed.items()}
    else:
        names = dict(enumerate(map(_plain, classes or ())))
    # "tench, Tinca tinca" answers to each synonym too; a name that two classes share, to neither.
    synonyms = {(part.strip(), id_) for id_, name in names.items() for part in name.split(",")}
    return _unambiguous(synonyms) | _unambiguous({(name, id_) for id_, name in names.items()})


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())


def _unambiguous(pairs: set[tuple[str, int]]) -> dict[str, int]:
    uses = Counter(name for name, _ in pairs)
    return {name: id_ for name, id_ in pairs if uses[name] == 1}


def parse_label(value: Any, ids: dict[str, int], place: str) -> Any:
    """Text that is no number stays text if no classes are known: a hook may want it."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if isinstance(value, str | int) and _plain(str(value)) in ids:
        return ids[_plain(str(value))]
    if isinstance(value, str) and value.strip():
        try:
            number = parse_cell(value)
        except ValueError:
            if not ids:
                return value
            hint = did_you_mean(_plain(value), list(ids))
            raise BadInput(
                f"{place}: {value!r} names no one class of data.classes.{hint}"
            ) from None
        value = int(number) if isinstance(number, float) and number.is_integer() else number
    is_undefined = isinstance(value, float) and not math.isfinite(value)
    if value is None or isinstance(value, str) or is_undefined:
        raise BadInput(f"{place} has no label. Give it one, or remove the row.")
    return int(value) if isinstance(value, bool) else value
