"""Pydantic's errors in the words of a job file."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from quantmill.credentials import redact
from quantmill.errors import did_you_mean

_MOST_PROBLEMS = 200  # a file with more is no job at all
_MAPPING_EXPECTED = ("model_type", "dict_type", "model_attributes_type")


def describe(error: ValidationError, model: type[BaseModel], prefix: str = "") -> list[str]:
    """One line for each place that is wrong."""
    lines: dict[str, str] = {}
    for problem in error.errors()[:_MOST_PROBLEMS]:
        kind, given = problem["type"], problem["input"]
        keys, known = _follow(model, problem["loc"])
        if kind == "extra_forbidden":
            name = str(problem["loc"][-1])
            keys.append(name)
            hint = did_you_mean(name.lower(), known) or f" The keys are {', '.join(known)}."
            message = f"unknown key.{hint}"
        elif kind == "missing":
            message = "missing; add it"
        elif kind == "value_error":
            message = str(problem["ctx"]["error"])
        elif kind in _MAPPING_EXPECTED:
            message = f"should be a mapping of keys to values, not {_brief(given)}"
        else:
            expected = problem["msg"].removeprefix("Input ").replace("valid tuple", "list")
            message = f"{expected[0].lower()}{expected[1:]}, not {_brief(given)}"
        # Of the forms that a value may take, the first speaks for all.
        lines.setdefault(".".join(filter(None, [prefix, *keys])), message)
    return [f"{place}: {message}" if place else message for place, message in lines.items()]


def _follow(model: type[BaseModel], location: Sequence[int | str]) -> tuple[list[str], list[str]]:
    """The keys that the user wrote, without pydantic's names for the members of unions;
    and the keys that are allowed where they lead."""
    keys, annotation = [], model
    for step in location:
        fields = _fields(annotation)
        if step in fields:
            annotation = fields[str(step)]
        elif mapping := next((a for a in _parts(annotation) if _is_mapping(a)), None):
            annotation = get_args(mapping)[1]
        elif isinstance(step, str):
            continue
        keys.append(str(step))
    return keys, list(_fields(annotation))


def _is_mapping(annotation: Any) -> bool:
    return getattr(annotation, "__origin__", None) is dict


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    if not _is_mapping(annotation):
        for part in get_args(annotation):
            yield from _parts(part)


def _fields(annotation: Any) -> dict[str, Any]:
    models = [a for a in _parts(annotation) if isinstance(a, type) and issubclass(a, BaseModel)]
    return {key: field.annotation for model in models for key, field in model.model_fields.items()}


def _brief(value: object) -> str:
    text = "empty" if value is None else redact(repr(value))
    return text if len(text) <= 60 else f"{text[:57]}..."
