"""What all settings share."""

from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator


class Settings(BaseModel):
    """Immutable, and strict about unknown keys. Paths in it are absolute."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        coerce_numbers_to_str=True,
        ser_json_inf_nan="constants",
    )

    @field_validator("*", mode="before")
    @classmethod
    def _choose_in_any_case(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, str) or info.field_name is None:
            return given
        return _choices(cls.model_fields[info.field_name].annotation).get(given.lower(), given)


def _choices(annotation: Any) -> Mapping[str, str]:
    if get_origin(annotation) is Literal:
        return {word.lower(): word for word in get_args(annotation) if isinstance(word, str)}
    return {key: word for part in get_args(annotation) for key, word in _choices(part).items()}


def as_list(given: Any) -> Any:
    """Let a lone value stand for a list of one."""
    return given if isinstance(given, list | tuple) else [given]


class Record(BaseModel):
    """A small result that travels between steps as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="constants")
