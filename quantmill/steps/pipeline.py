"""The order of the steps. The flow and `quantize()` differ only in how they call each one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Concatenate, ParamSpec, TypeVar

from quantmill.config.job import Job
from quantmill.config.recipe import Recipe
from quantmill.errors import BadInput, explain
from quantmill.evaluation.gate import judge
from quantmill.evaluation.records import Timings
from quantmill.graph.records import LoadedModel
from quantmill.reporting.records import Outcome
from quantmill.steps.calibrate import calibrate
from quantmill.steps.check import check
from quantmill.steps.evaluate import evaluate
from quantmill.steps.load import load
from quantmill.steps.measure import measure
from quantmill.steps.publish import check_destinations
from quantmill.steps.rewrite import rewrite
from quantmill.steps.search import MOST_CAUTION, search
from quantmill.steps.validate_overrides import validate_overrides
from quantmill.store import Store, working

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Runner:
    """Calls the steps of one job, here and in turn."""

    store: Store
    job: Job
    recipe: str | None = None  # the name of the one that these calls are for

    def call(
        self, step: Callable[Concatenate[Store, Job, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        with working():
            return step(self.store, self.job, *args, **kwargs)

    def each(self, make: Callable[[Recipe], Outcome], recipes: Sequence[Recipe]) -> list[Outcome]:
        return [make(recipe) for recipe in recipes]


def run_steps(run: Runner) -> tuple[LoadedModel | None, list[Outcome], Timings | None]:
    """All that the report needs. Whatever fails becomes the error of the recipes that it stops."""
    model, recipes = None, list(run.job.recipes)
    try:
        check_destinations(run.job)
        model = run.call(load)
        run.call(check, model)
        _calibrate_for_all(run, model, recipes)
    except Exception as error:
        return model, [failed(Outcome(recipe=recipe), error) for recipe in recipes], None
    tried = run.each(lambda recipe: _try_recipe(run, model, recipe), recipes)
    outcomes = [outcome for last in tried for outcome in (last, *last.refused)]
    candidates = {o.recipe.name: o.candidate.file for o in outcomes if o.candidate and not o.error}
    try:
        return model, outcomes, run.call(measure, model, candidates) if candidates else None
    except Exception as error:
        return model, [o if o.error else failed(o, error) for o in outcomes], None


def _calibrate_for_all(run: Runner, model: LoadedModel, recipes: list[Recipe]) -> None:
    try:
        run.call(calibrate, model, recipes)
    except Exception as error:
        # One recipe's needs may be the cause, so each now calibrates for itself.
        if isinstance(error, BadInput) or len(recipes) == 1:
            raise


def _try_recipe(run: Runner, model: LoadedModel, given: Recipe) -> Outcome:
    """If the gate finds auto's choice too far from float, a safer one takes its place."""
    run = replace(run, recipe=given.name)
    outcome = _try_once(run, model, given, 0)
    for caution in range(1, MOST_CAUTION + 1) if given.base == "auto" else ():
        if not outcome.evaluation or judge(run.job.budget, outcome.evaluation).passed:
            break
        safer = _try_once(run, model, given, caution)
        if safer.error:
            break
        if safer.recipe == outcome.recipe:
            continue
        renamed = outcome.recipe.model_copy(update={"name": f"{given.name}-refused-{caution}"})
        refused = (*outcome.refused, outcome.model_copy(update={"recipe": renamed, "refused": ()}))
        outcome = safer.model_copy(update={"refused": refused})
    return outcome


def _try_once(run: Runner, model: LoadedModel, recipe: Recipe, caution: int) -> Outcome:
    candidate = None
    try:
        recipe = run.call(validate_overrides, model, recipe)
        if recipe.base == "auto":
            recipe = run.call(search, model, recipe, caution)
        candidate = run.call(rewrite, model, recipe)
        evaluation = run.call(evaluate, model, candidate.file)
    except Exception as error:
        return failed(Outcome(recipe=recipe, candidate=candidate), error)
    return Outcome(recipe=recipe, candidate=candidate, evaluation=evaluation)


def failed(outcome: Outcome, error: Exception) -> Outcome:
    blame = {"error": explain(error), "bad_input": isinstance(error, BadInput)}
    return outcome.model_copy(update=blame)
