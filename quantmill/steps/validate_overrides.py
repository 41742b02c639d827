"""Check a recipe's overrides, exclusions and layer names against the model."""

from pathlib import Path
from typing import Any

from quantmill.config.documents import plain
from quantmill.config.files import read_document
from quantmill.config.job import Job
from quantmill.config.recipe import Recipe
from quantmill.graph.records import LoadedModel
from quantmill.store import Store


def validate_overrides(store: Store, job: Job, model: LoadedModel, recipe: Recipe) -> Recipe:
    """Returns the recipe with its overrides inlined as plain JSON."""
    given = recipe.overrides
    if not (given or recipe.layers or recipe.exclude.names or recipe.exclude.op_types):
        return recipe.model_copy(update={"overrides": None})
    is_file = isinstance(given, Path)
    document = plain(read_document(given) if isinstance(given, Path) else given or {})

    def build(_: Path) -> Any:
        from quantmill.overrides.validation import validate_recipe

        source = f"Recipe {recipe.name}" + (f", with {given}," if is_file else "")
        return validate_recipe(recipe, document, model.catalog(), source).overrides

    settings = {"base", "activation_type", "weight_type", "exclude", "layers"}
    key = store.key(
        "validate",
        model=model.original.digest,
        recipe=recipe.model_dump(mode="json", include=settings),
        overrides=document,
    )
    return recipe.model_copy(update={"overrides": store.fetch(key, build).value})
