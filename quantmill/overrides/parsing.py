"""Read overrides from JSON's types, or from onnxruntime's `TensorQuantOverrides` as they are."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from quantmill.errors import did_you_mean
from quantmill.numerics.types import NumberType
from quantmill.overrides.entries import Override, place_of

VERSION = 1
_TYPES = {str(type_): type_ for type_ in NumberType if type_ is not NumberType.INT32}


@dataclass
class Parsed:
    tensors: dict[str, list[Override]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    incomplete: set[str] = field(default_factory=set)  # tensors with a value that was unreadable


def parse_document(document: object) -> Parsed:
    """Read all that can be read, and list every problem of form."""
    parsed = Parsed()
    if isinstance(document, Mapping) and isinstance(document.get("version"), int | float | str):
        if document["version"] != VERSION:
            parsed.problems.append(f"version {document['version']!r} is unknown; use {VERSION}")
        for key in document.keys() - {"version", "tensors"}:
            parsed.problems.append(f"{key}: beside version, tensors go under the key tensors")
        document = document.get("tensors", {})
    if not isinstance(document, Mapping):
        parsed.problems.append("overrides must map each tensor's name to a list of entries")
        return parsed
    for key, entries in document.items():
        name = str(key)  # YAML reads a name such as 123 as a number
        if not isinstance(entries, list | tuple):
            parsed.problems.append(f"{name}: needs a list of entries, such as [{{rmax: 6}}]")
            parsed.incomplete.add(name)
            entries = []
        parsed.tensors[name] = [
            _entry(entry, _ENTRY_KEYS, name, place_of(name, index, len(entries)), parsed)
            for index, entry in enumerate(entries)
        ]
    return parsed


def _entry(given: object, keys: tuple[str, ...], name: str, place: str, parsed: Parsed) -> Override:
    if isinstance(given, Override):
        given = given.stated()
    if not isinstance(given, Mapping):
        parsed.problems.append(f"{place}: {reprlib.repr(given)} must be a mapping of settings")
        parsed.incomplete.add(name)
        return Override()
    values: dict[str, Any] = {}
    for key, value in given.items():
        if key not in keys:
            parsed.problems.append(f"{place}: {_unknown_key(str(key), keys)}")
        elif key == "convert":
            values[key] = _entry(value, _CONVERT_KEYS, name, f"{place}, convert", parsed)
        else:
            try:
                values[key] = _READERS[key](value)
            except (ValueError, OverflowError) as error:
                shown = "null" if value is None else reprlib.repr(value)
                parsed.problems.append(f"{place}: {key} is {shown}, but {error}")
                parsed.incomplete.add(name)
    return Override(**values)


def _unknown_key(key: str, keys: tuple[str, ...]) -> str:
    if key == "recv_nodes":
        return "recv_nodes belongs inside convert"
    if key in _ENTRY_KEYS:
        return f"{key} is not allowed inside convert"
    hint = did_you_mean(key.lower(), keys) or f" Use {', '.join(keys)}."
    return f"unknown key {key}.{hint}"


def _single(value: Any) -> Any:
    """A plain Python value for a numpy number, or an array or list of one."""
    if getattr(value, "size", None) == 1:
        return value.item()
    return _single(value[0]) if isinstance(value, list) and len(value) == 1 else value


def _type(value: object) -> NumberType:
    # onnxruntime's QuantType members, or their names: QInt8, QuantType.QUInt16, QFLOAT8E4M3FN.
    text = value.name if isinstance(value, Enum) else str(value)
    name = text.lower().removeprefix("quanttype.").removeprefix("q").replace("_", "")
    if name not in _TYPES:
        raise ValueError(f"must be one of {', '.join(_TYPES)}")
    return _TYPES[name]


def _number(value: object) -> float:
    number = _single(value)
    if isinstance(number, bool) or not isinstance(number, int | float):
        cure = "without quotes" if isinstance(number, str) else "channels get an entry each"
        raise ValueError(f"must be one number ({cure})")
    return float(number)


def _integer(value: object) -> int:
    number = _single(value)
    if isinstance(number, bool) or not isinstance(number, int | float) or number % 1 != 0:
        raise ValueError("must be one whole number")
    return int(number)


def _flag(value: object) -> bool:
    if not isinstance(flag := _single(value), bool):
        raise ValueError("must be true or false, without quotes")
    return flag


def _node_names(value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple | set | frozenset) or not all(
        isinstance(name, str) for name in value
    ):
        raise ValueError("must be a list of node names")
    return tuple(sorted(set(value)))


_READERS: dict[str, Callable[[object], object]] = {
    "quant_type": _type,
    "scale": _number,
    "zero_point": _integer,
    "rmin": _number,
    "rmax": _number,
    "symmetric": _flag,
    "reduce_range": _flag,
    "axis": _integer,
    "recv_nodes": _node_names,
}
_SHARED_KEYS = ("quant_type", "scale", "zero_point", "rmin", "rmax", "symmetric")
_ENTRY_KEYS = (*_SHARED_KEYS, "reduce_range", "axis", "convert")
_CONVERT_KEYS = (*_SHARED_KEYS, "recv_nodes")
