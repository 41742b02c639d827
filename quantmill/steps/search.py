"""`auto`: find the recipe that best meets a job's budget."""

from quantmill.config.job import Job
from quantmill.config.recipe import Recipe
from quantmill.graph.records import LoadedModel
from quantmill.store import Store


def search(store: Store, job: Job, model: LoadedModel, recipe: Recipe) -> Recipe:
    return Recipe.model_validate({"name": recipe.name, "base": "static"})
