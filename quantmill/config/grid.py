"""A job's list of recipes: presets, mappings, files and grids become named recipes."""

import math
import re
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from quantmill.config.base import as_list
from quantmill.config.documents import read_settings
from quantmill.config.files import SUFFIXES
from quantmill.config.locations import locate
from quantmill.config.problems import describe
from quantmill.config.recipe import Recipe
from quantmill.errors import BadInput

MAX_RECIPES = 256


def expand_recipes(given: Any) -> tuple[list[Recipe], list[str]]:
    """The recipes, and the problems of those that could not be read."""
    if len(as_list(given)) > MAX_RECIPES:
        return [], [f"recipes: there are more than the limit of {MAX_RECIPES} recipes"]
    entries: list[tuple[str, dict[str, Any]]] = []
    problems: list[str] = []
    for index, entry in enumerate(as_list(given)):
        try:
            points = _grid_points(_spelt_out(entry), room=MAX_RECIPES - len(entries))
            entries += [(f"recipes.{index}", point) for point in points]
        except BadInput as error:
            problems.append(f"recipes.{index}: {error}")

    uses = Counter(_name_of(entry).lower() for _, entry in entries)
    recipes: dict[str, Recipe] = {}
    for place, entry in entries:
        if "name" not in entry and uses[_name_of(entry).lower()] > 1:
            changes = {key: _label(value, key) for key, value in entry.items() if key != "base"}
            entry = {**entry, "name": _joined(_name_of(entry), changes)}
        if isinstance(entry.get("overrides"), str):
            entry = {**entry, "overrides": locate(entry["overrides"])}
        try:
            recipe = Recipe.model_validate(entry)
        except ValidationError as error:
            problems += describe(error, Recipe, place)
            continue
        # Names become file names, and some file systems ignore letter case.
        if recipes.setdefault(recipe.name.lower(), recipe) is not recipe:
            problems.append(f"{place}: another recipe is named {recipe.name}; give each a name")
    if not recipes and not problems:
        problems.append("recipes: list at least one, or remove the key to use auto")
    return list(recipes.values()), list(dict.fromkeys(problems))


def is_recipe_file(name: object) -> bool:
    return isinstance(name, str) and name.lower().endswith(SUFFIXES)


def _spelt_out(entry: Any) -> dict[str, Any]:
    if isinstance(entry, str):
        entry = {"base": entry}
    if not isinstance(entry, dict):
        raise BadInput("should be a preset's name, a recipe file or a mapping")
    if not is_recipe_file(entry.get("base")):
        return entry
    path = Path(locate(entry["base"]))
    changes = {key: value for key, value in entry.items() if key != "base"}
    return {"name": slug(path.stem), **read_settings(path), **changes}


def _grid_points(entry: dict[str, Any], room: int) -> list[dict[str, Any]]:
    grid = entry.get("grid") or {}
    if not isinstance(grid, dict) or [] in grid.values():
        raise BadInput(
            "grid should give each setting a list of values, as in {range: [mse, minmax]}"
        )
    axes = {key: list(enumerate(as_list(values))) for key, values in grid.items()}
    if math.prod(map(len, axes.values())) > room:
        raise BadInput(f"this makes more than the limit of {MAX_RECIPES} recipes; trim the grid")
    points = []
    for choice in product(*axes.values()):
        chosen = dict(zip(axes, choice, strict=True))
        point = {key: value for key, value in entry.items() if key != "grid"}
        point |= {key: value for key, (_, value) in chosen.items()}
        if chosen:
            shown = (key for key in chosen if key != "base" or "name" in point)
            labels = {key: _label(chosen[key][1], str(chosen[key][0])) for key in shown}
            point["name"] = _joined(_name_of(point), labels)
        points.append(point)
    return points


def _name_of(entry: dict[str, Any]) -> str:
    return str(entry.get("name", entry.get("base", "static")))


def _label(value: Any, fallback: str) -> str:
    if isinstance(value, list | dict):
        return fallback
    return slug(Path(value).stem if is_recipe_file(value) else str(value)).lower()


def _joined(name: str, labels: dict[str, str]) -> str:
    return "+".join([name, *(f"{key}={label}" for key, label in labels.items())])


def slug(text: str) -> str:
    """Text that is safe as the name of a file or folder."""
    return re.sub(r"[^\w.-]+", "-", text).strip("-.")[:100] or "unnamed"
