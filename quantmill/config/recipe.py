"""A recipe says how to quantize: a preset, and the settings that differ from it."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from quantmill.config.base import Settings
from quantmill.errors import did_you_mean

Preset = Literal["static-fast", "static", "dynamic", "weights-int8", "weights-int4", "fp16", "auto"]
Target = Literal["portable", "vnni", "arm"]
RangeMethod = Literal["minmax", "percentile", "entropy", "mse"]
Precision = Literal["float", "weights", "per-token", "per-tensor", "static"]
TypeName = Literal[
    "uint8", "int8", "uint16", "int16", "uint4", "int4",
    "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
]  # fmt: skip

STATIC_ONLY = ("activation_type", "symmetric", "placement", "force")
_REFINED = {"rounding": "compensated", "smoothing": True, "embeddings": True}
PRESETS: dict[str, dict[str, Any]] = {
    "static-fast": {},
    "static": _REFINED,
    "dynamic": {**_REFINED, "per_token": "auto"},
    "weights-int8": {"embeddings": True},
    "weights-int4": {**_REFINED, "smoothing": False, "weight_type": "int4", "block_size": 32},
    "fp16": {},
    "auto": {**_REFINED, "per_token": "auto"},
}


class Exclusion(Settings):
    """Nodes to leave exactly as they are."""

    names: tuple[str, ...] = Field((), description="Node or tensor names, or globs of them")
    op_types: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_names(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"names": [given]}
        return {"names": given} if isinstance(given, list | tuple) else given


class Recipe(Settings):
    name: str = Field(pattern=r"^\w[\w.+=,-]*$", max_length=120)  # it becomes a file name
    base: Preset
    format: Literal["qoperator", "qdq"] = "qoperator"
    range: RangeMethod = "mse"
    percentile: float = Field(99.999, gt=50, le=100)
    activation_type: TypeName = "uint8"
    weight_type: TypeName = "int8"
    symmetric: bool = Field(False, description="Centre the ranges of activations on zero")
    saturate: bool = Field(True, description="Clamp float8 values that overflow")
    per_channel: bool = True
    block_size: int | None = Field(None, ge=2, description="Weights that share one scale")
    rounding: Literal["nearest", "compensated"] = "nearest"
    bias_correction: bool = True
    balancing: bool = Field(True, description="Even out the channels between convolutions")
    smoothing: bool = Field(False, description="Even out the channels before matrix products")
    embeddings: bool = Field(False, description="Store embedding tables in 8 bits")
    per_token: Literal["auto", "always", "never"] = "never"
    placement: Literal["auto", "products", "regions"] = "auto"
    force: bool = Field(False, description="Let MaxPool and the like quantize a float input")
    exclude: Exclusion = Exclusion()
    layers: dict[str, Precision] = Field({}, description="A precision for single layers")
    overrides: Path | dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"base": given}
        if not isinstance(given, dict):
            return given
        name = given.get("name")
        base = given.get("base", name if isinstance(name, str) and name in PRESETS else "static")
        if not isinstance(base, str) or base.lower() not in PRESETS:
            hint = did_you_mean(str(base), list(PRESETS)) or f" Use one of {', '.join(PRESETS)}."
            raise ValueError(f"{base} is not a preset.{hint}")
        base = base.lower()
        return {"name": base, **PRESETS[base], **given, "base": base}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name.lower() == "float":
            raise ValueError("the name float belongs to the baseline; choose another")
        if self.base != "auto" and not self.is_static:
            defaults = Recipe.model_fields
            if idle := [key for key in STATIC_ONLY if getattr(self, key) != defaults[key].default]:
                raise ValueError(f"{', '.join(idle)}: only static and static-fast use this")
        return self

    @property
    def is_static(self) -> bool:
        return self.base in ("static", "static-fast")

    @property
    def needs_data(self) -> bool:
        """Other presets use calibration data if there is some."""
        return self.is_static or self.base == "auto"
