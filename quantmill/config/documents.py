"""Settings before they are validated: files that extend each other, `--set`, Python objects."""

import json
import os
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from quantmill.config.base import as_list
from quantmill.config.files import MAX_BYTES, MAX_DEPTH, parse_yaml, read_document
from quantmill.config.locations import Written, locate
from quantmill.credentials import redact
from quantmill.errors import BadInput

MAX_EXTENDED_FILES = 16

# Where a lone word may stand for a mapping, the key that it fills.
_SHORTHANDS = {"data": "path", "recipes": "base", "metric": "name", "predict": "call"}


def plain(value: Any, folder: Path | None = None, depth: int = 0) -> Any:
    """A copy made only of what JSON holds. Its text remembers `folder`."""
    if depth > 2 * MAX_DEPTH:
        raise BadInput(f"The settings are nested deeper than the limit of {MAX_DEPTH} levels.")
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json")
    elif hasattr(value, "to_json"):  # Overrides
        value = json.loads(value.to_json())
    elif isinstance(value, Enum):  # our NumberType has names as values; onnxruntime's has numbers
        value = value.value if isinstance(value.value, str) else value.name
    elif hasattr(value, "tolist"):  # numpy's arrays and numbers
        value = value.tolist()
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)

    if isinstance(value, Mapping):
        return {str(key): plain(item, folder, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=str)
        return [plain(item, folder, depth + 1) for item in items]
    if isinstance(value, str) and folder:
        value = Written(value)
        value.folder = folder
    if value is None or isinstance(value, str | int | float):
        return value
    raise BadInput(
        f"A {type(value).__name__} cannot be a setting. Give text, numbers, lists and mappings; "
        "name code as {call: file.py:function}."
    )


def read_settings(path: Path) -> dict[str, Any]:
    document = read_document(path, json_limit=MAX_BYTES)
    if not isinstance(document, dict):
        raise BadInput(f"{path} should hold keys and values, one `key: value` to a line.")
    settings: dict[str, Any] = plain(document, Path(locate(path)).parent)
    return settings


def with_bases(document: dict[str, Any], source: object) -> dict[str, Any]:
    """The document laid over the files that it `extends`."""
    files_read = 0

    def resolve(document: dict[str, Any], chain: tuple[str, ...]) -> dict[str, Any]:
        nonlocal files_read
        merged: dict[str, Any] = {}
        for base in map(locate, as_list(document.get("extends") or [])):
            files_read += 1
            if not isinstance(base, str) or not Path(base).is_file():
                raise BadInput(f"{source}: extends: there is no file {base}.")
            if base in chain:
                raise BadInput(f"{source}: extends: {base} extends itself. Break the circle.")
            if files_read > MAX_EXTENDED_FILES:
                raise BadInput(f"{source} extends more than {MAX_EXTENDED_FILES} files, the limit.")
            inherited = resolve(read_settings(Path(base)), (*chain, base))
            inherited.pop("name", None)  # a name is a folder of reports, which jobs must not share
            merged = _merge(merged, inherited)
        return _merge(merged, {key: document[key] for key in document if key != "extends"})

    return resolve(document, ())


def _merge(base: dict[str, Any], change: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key; anything else is replaced."""
    merged = base | change
    for key in base.keys() & change.keys():
        old, new = (_spelt_out(s[key], key) if key == "data" else s[key] for s in (base, change))
        if not (isinstance(old, dict) and isinstance(new, dict)):
            continue
        if "call" in new and new["call"] != old.get("call") and key != "data":
            continue  # another function has other arguments
        if key == "data":  # a single set replaces separate ones, and the reverse
            separate = {"calibration", "evaluation"}
            replaced = separate if "path" in new else {"path"} if separate & set(new) else set()
            old = {name: old[name] for name in old if name not in replaced}
        merged[key] = _merge(old, new)
    return merged


def _spelt_out(value: Any, key: str) -> Any:
    return {_SHORTHANDS[key]: value} if isinstance(value, str) and key in _SHORTHANDS else value


def with_setting(document: dict[str, Any], assignment: str) -> dict[str, Any]:
    """Apply one KEY=VALUE. The key is dotted, and the value is YAML."""
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip() or key.count(".") > MAX_DEPTH:
        raise BadInput(f"--set {redact(key)}: write KEY=VALUE, as in budget.max_drop=0.02.")
    value = plain(parse_yaml(text, f"--set {key}"))

    def assign(node: Any, steps: list[str], parent: str) -> Any:
        if not steps:
            return value
        step = steps[0]
        if parent == "recipes" and not isinstance(node, list):
            node = as_list(node or "auto")
        if not isinstance(node, list):
            node = _spelt_out(node, parent)
            node = node if isinstance(node, dict) else {}
            return {**node, step: assign(node.get(step), steps[1:], step)}
        items = [_spelt_out(item, parent) for item in node]
        chosen = [i for i, item in enumerate(items) if step in (str(i), "*", _name_of(item))]
        if not chosen and (step.isdigit() or not all(isinstance(item, dict) for item in items)):
            raise BadInput(f"--set {key}: {parent} has {len(node)} items, numbered from 0.")
        if not chosen:  # not an item's name, so a key of every item
            return [assign(item, steps, "") for item in items]
        return [assign(v, steps[1:], "") if i in chosen else v for i, v in enumerate(items)]

    changed: dict[str, Any] = assign(document, key.strip().split("."), "")
    return changed


def _name_of(item: Any) -> Any:
    return item.get("name", item.get("base")) if isinstance(item, dict) else None
