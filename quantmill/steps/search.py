"""`auto`: find the recipe that best meets a job's budget."""

import math
from pathlib import Path
from typing import Any

from quantmill.config.job import Job
from quantmill.config.recipe import Recipe
from quantmill.data.fingerprint import fingerprint
from quantmill.evaluation.keys import comparison_parts, timing_parts
from quantmill.graph.records import LoadedModel
from quantmill.store import Entry, Store

MOST_CAUTION = 3


def search(store: Store, job: Job, model: LoadedModel, recipe: Recipe, caution: int = 0) -> Recipe:
    """Each step of `caution` gives a safer choice, from the same search data."""
    chosen = _choice(store, job, model, recipe, caution).value["recipe"]
    return Recipe.model_validate(chosen | {"name": recipe.name})


def _choice(store: Store, job: Job, model: LoadedModel, auto: Recipe, caution: int) -> Entry:
    def build(_: Path) -> Any:
        from quantmill.search.choosing import Search
        from quantmill.search.trials import Goal
        from quantmill.steps.trials import StoreBench

        max_drift = math.inf
        if caution:
            before = _choice(store, job, model, auto, caution - 1).value
            if not before["meets_goal"]:
                return before
            max_drift = before["drift"] / (1 + caution)
        goal = Goal(job.budget, job.objective, max_drift, caution)
        op_types = model.catalog().op_types()
        trial = Search(auto, op_types, goal, StoreBench(store, job, model)).choose()
        recipe = trial.recipe.model_dump(mode="json")
        return {"recipe": recipe, "drift": trial.drift, "meets_goal": goal.strain(trial) <= 1}

    wishes = {"budget", "objective", "target", "latency", "time_limit"}
    key = store.key(
        "search",
        **comparison_parts(job, model, "search"),
        calibration=fingerprint(job.data, "calibration"),
        recipe=auto.model_dump(mode="json", exclude={"name"}),
        job=job.model_dump(mode="json", include=wishes),
        timing=timing_parts(job, model),
        caution=caution,
    )
    return store.fetch(key, build)
