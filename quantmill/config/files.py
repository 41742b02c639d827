"""Read YAML and JSON files of settings, within limits."""

import json
from pathlib import Path
from typing import Any

from quantmill.errors import BadInput

MAX_BYTES = 1 << 20
MAX_JSON_BYTES = 32 << 20  # per-channel overrides are long
MAX_DEPTH = 32
MAX_YAML_VALUES = 200_000  # once aliases are expanded
SUFFIXES = (".yaml", ".yml", ".json")


def read_document(path: Path | str, json_limit: int = MAX_JSON_BYTES) -> Any:
    """The content of a file: JSON if its name ends in .json, and YAML otherwise."""
    path = Path(path)
    is_json = path.suffix.lower() == ".json"
    limit = json_limit if is_json else MAX_BYTES
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
        if len(content) > limit:
            cure = "" if limit > MAX_BYTES else " Keep long overrides in a JSON file of their own."
            raise BadInput(f"{path} is larger than the limit of {limit >> 20} MB.{cure}")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return parse_json(text, path) if is_json else parse_yaml(text, path)


def parse_json(text: str, source: object) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in pairs:
            if key in mapping:
                raise BadInput(f"{source} has the key {key} twice. Keep one.")
            mapping[key] = value
        return mapping

    try:
        document = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise BadInput(
            f"{source}, line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}. "
            "JSON needs double quotes, and allows no comments or trailing commas."
        ) from None
    except RecursionError:
        raise _too_deep(source) from None
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        groups = (
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        )
        level = [child for group in groups for child in group]
    if level:
        raise _too_deep(source)
    return document


def parse_yaml(text: str, source: object) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.composer import MaxDepthExceededError
    from ruamel.yaml.error import YAMLError

    yaml = YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-3 is a number
    yaml.max_depth = MAX_DEPTH
    try:
        root = yaml.compose(text)
        if root is None:
            return None
        _check_expansion(root, source)
        return yaml.constructor.construct_document(root)
    except (MaxDepthExceededError, RecursionError):
        raise _too_deep(source) from None
    except BadInput:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = str(getattr(error, "problem", None) or error).partition(" with value")[0]
        raise BadInput(
            f"{source}{place} is not valid YAML: {problem}. Use plain spaces (no tabs or no-break "
            "spaces), give each key once, and quote text that starts with * or holds a colon."
        ) from None


def _check_expansion(root: Any, source: object) -> None:
    """A few aliases of aliases can stand for billions of values, or contain themselves."""
    waiting, count, characters = [(root, 0)], 1, 0
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise _too_deep(source)
        if node.id == "scalar":
            if node.tag.endswith(":timestamp"):  # no setting is a date; a name may look like one
                node.tag = "tag:yaml.org,2002:str"
            characters += len(node.value)
            if characters > MAX_BYTES:
                raise BadInput(f"{source} expands to more than the limit of {MAX_BYTES >> 20} MB.")
            continue
        children = node.value if node.id == "sequence" else [n for p in node.value for n in p]
        waiting += [(child, depth + 1) for child in children]
        count += len(children)
        if count > MAX_YAML_VALUES:
            raise BadInput(
                f"{source} expands to more than the limit of {MAX_YAML_VALUES:,} values."
            )


def _too_deep(source: object) -> BadInput:
    return BadInput(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels.")
