"""What all settings share."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Immutable, and strict about unknown keys. Paths in it are absolute."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True
    )


class Record(BaseModel):
    """A small result that travels between steps as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="constants")
