"""The presets that `auto` starts from."""

from collections.abc import Collection
from typing import Any

from quantmill.config.recipe import STATIC_ONLY, Preset, Recipe

_AUTO = Recipe.model_validate("auto")


def derive(auto: Recipe, base: Preset, **settings: Any) -> Recipe:
    """A preset, with whatever the user has changed in `auto`."""
    stated = {k: v for k, v in _stated(auto).items() if base == "static" or k not in STATIC_ONLY}
    return Recipe.model_validate({**settings, **stated, "name": auto.name, "base": base})


def integer_presets(auto: Recipe, op_types: Collection[str]) -> list[Recipe]:
    static = derive(auto, "static", per_token="auto")
    if _needs_static(auto, op_types):
        return [static]
    if any(op_type == "Softmax" or "Attention" in op_type for op_type in op_types):
        return [derive(auto, "dynamic")]
    # Without attention, products may follow each other with no float between them.
    return [derive(auto, "dynamic"), static]


def unclipped_presets(auto: Recipe, op_types: Collection[str]) -> list[Recipe]:
    """Those with no calibrated range, which rows unlike the search data could exceed."""
    return [] if _needs_static(auto, op_types) else [derive(auto, "dynamic", per_token="always")]


def _needs_static(auto: Recipe, op_types: Collection[str]) -> bool:
    return "Conv" in op_types or bool(_stated(auto).keys() & {*STATIC_ONLY, "overrides", "range"})


def storage_presets(auto: Recipe, op_types: Collection[str]) -> list[Recipe]:
    """The smallest first."""
    presets = [derive(auto, "weights-int8", rounding="compensated")]
    if {"MatMul", "Gemm"} & set(op_types):
        presets.insert(0, derive(auto, "weights-int4"))
    return presets


def _stated(auto: Recipe) -> dict[str, Any]:
    return {key: value for key, value in auto if value != getattr(_AUTO, key)}
