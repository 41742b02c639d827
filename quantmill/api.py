"""`quantize()`: the pipeline for one model in a script or notebook, without Prefect."""

import os
from pathlib import Path
from typing import Any

from quantmill.config.job import Job, read_job
from quantmill.config.recipe import Recipe
from quantmill.data.spool import spool
from quantmill.errors import BadInput, ExitCode, OverBudget, StepFailed
from quantmill.publishing.files import check_writable, copy_model
from quantmill.reporting.records import Row, RunResult
from quantmill.steps.load import load
from quantmill.steps.rewrite import rewrite
from quantmill.steps.validate_overrides import validate_overrides
from quantmill.store import Store, open_store, working

PathLike = str | os.PathLike[str]


def quantize(
    model: PathLike,
    data: Any,
    output: PathLike,
    recipe: PathLike | dict[str, Any] | Recipe = "auto",
    check: bool = True,
    *,
    cache: PathLike | None = None,
    refresh: bool = False,
    **job_keys: Any,
) -> RunResult:
    """Quantize `model`, and write it to `output` if it meets the budget.

    `data` is a path, a job's `data` mapping, an iterable of feed dicts, an object with
    `get_next()`, or None. `job_keys` are keys of a job file, such as `budget`, or of the recipe,
    such as `format` and `overrides`. `check=False` skips evaluation, and needs a named recipe.

    Raises `BadInput`, `OverBudget` or `StepFailed`, and then leaves `output` as it was.
    """
    if not isinstance(model, str | os.PathLike):
        raise BadInput(f"model must be a path or URL, not a {type(model).__name__}. Save it first.")
    if "recipes" in job_keys and recipe != "auto":
        raise BadInput("Give either recipe or recipes, not both.")
    changes = {
        key: job_keys.pop(key)
        for key in list(job_keys)
        if key in Recipe.model_fields and key not in Job.model_fields and "recipes" not in job_keys
    }
    chosen = {"base": recipe} if isinstance(recipe, str | os.PathLike) else dict(recipe)
    store = open_store(cache, refresh)
    with store.scratch() as scratch:
        settings = {"model": model, "data": spool(data, scratch), "recipes": [chosen | changes]}
        result = quantize_job(store, read_job(settings | job_keys), Path(output), check)
    if result.exit_code == ExitCode.OVER_BUDGET:
        raise OverBudget(result.verdict, result.table)
    if result.exit_code != ExitCode.PUBLISHED:
        raise (BadInput if result.exit_code == ExitCode.BAD_INPUT else StepFailed)(result.verdict)
    return result


def quantize_job(store: Store, job: Job, output: Path, check: bool) -> RunResult:
    output = output.expanduser().absolute()
    if job.publish or job.mlflow:
        raise BadInput("publish and mlflow need a run folder. Use `quantmill run`.")
    if output.is_dir():
        raise BadInput(f"The output {output} is a folder. Name a file, such as model.int8.onnx.")
    if output.exists() and Path(job.model).exists() and output.samefile(job.model):
        raise BadInput(f"The output {output} is the float model itself. Name another file.")
    check_writable(output.parent)
    with store.in_use():
        return (_checked if check else _unchecked)(store, job, output)


def _checked(store: Store, job: Job, output: Path) -> RunResult:
    from quantmill.steps.pipeline import Runner, run_steps
    from quantmill.steps.report import report

    model, outcomes, timings = run_steps(Runner(store, job))
    result = report(store, job, model, outcomes, timings, None)
    for outcome in outcomes:
        if outcome.recipe.name == result.winner and outcome.candidate:
            copy_model(outcome.candidate.file, output)
            return result.model_copy(update={"model": output})
    return result


def _unchecked(store: Store, job: Job, output: Path) -> RunResult:
    recipe, *others = job.recipes
    if others or recipe.base == "auto":
        raise BadInput(
            "Without the check there is nothing to choose by. Name one recipe, such as static."
        )
    job = job.model_copy(update={"data": job.data and job.data.without_holdout()})
    with working():
        model = load(store, job)
        candidate = rewrite(store, job, model, validate_overrides(store, job, model, recipe))
    copy_model(candidate.file, output)
    rows: list[Row] = [
        {"recipe": "float", "status": "baseline", "size_mb": model.original.size_bytes / 1e6},
        {"recipe": recipe.name, "status": "unchecked", "size_mb": candidate.file.size_bytes / 1e6},
    ]
    return RunResult(
        name=job.name,
        verdict=f"{recipe.name} loads and runs; its accuracy and speed were not checked.",
        exit_code=ExitCode.PUBLISHED,
        rows=rows,
        winner=recipe.name,
        model=output,
    )
