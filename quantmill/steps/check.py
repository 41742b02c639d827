"""Check the whole job before any costly work."""

from pathlib import Path
from typing import Any

from quantmill.config.budget import DriftLimits
from quantmill.config.job import Job
from quantmill.config.metrics import MetricHook
from quantmill.data.fingerprint import fingerprint
from quantmill.errors import BadInput, did_you_mean
from quantmill.evaluation.keys import comparison_parts
from quantmill.evaluation.limits import usable_limits
from quantmill.evaluation.records import Checked
from quantmill.graph.records import LoadedModel
from quantmill.steps.validate_overrides import validate_overrides
from quantmill.store import Store


def check(store: Store, job: Job, model: LoadedModel) -> Checked:
    problems = []
    for recipe in job.recipes:
        try:
            validate_overrides(store, job, model, recipe)
        except BadInput as problem:
            problems.append(str(problem))
    if problems:
        raise BadInput("\n".join(dict.fromkeys(problems)))
    fingerprint(job.data, "calibration")  # it finds missing files
    return check_evaluation(store, job, model)


def check_evaluation(store: Store, job: Job, model: LoadedModel) -> Checked:
    """The data, outputs, metrics, latency settings and budget."""

    def build(_: Path) -> Any:
        from quantmill.evaluation.latency import check_setups
        from quantmill.evaluation.screening import screen
        from quantmill.evaluation.survey import required_samples

        if job.latency != type(job.latency)():
            check_setups(
                required_samples(job.data, model.interface, "evaluation"), model, job.latency
            )
        return screen(store, job, model).model_dump()

    latency = job.latency.model_dump(include={"batch_sizes", "shapes", "providers"})
    key = store.key("check", latency=latency, **comparison_parts(job, model, "evaluation"))
    checked = Checked.model_validate(store.fetch(key, build).value)
    if problems := _unusable_limits(job, checked):
        raise BadInput.listing(f"The budget of {job.name}", problems)
    return checked


def _unusable_limits(job: Job, checked: Checked) -> list[str]:
    """A limit that nothing would be held to is a mistake, never a pass."""
    budget, problems = job.budget, []
    if len(set(checked.metrics)) < len(checked.metrics):
        problems.append("metric: one is listed twice. For a second output, use a metric hook.")
    if not any(isinstance(metric, MetricHook) for metric in job.metric):
        problems += [
            f"metrics.{name}: the job has no such metric.{did_you_mean(name, checked.metrics)}"
            for name in budget.metrics
            if name not in checked.metrics
        ]
        general = budget.model_dump(include={"max_drop", "max_abs_drop", "min", "max"})
        problems += [
            f"{key}: there is no metric to limit. Name the labels in data.label, or remove it."
            for key, limit in general.items()
            if limit is not None and not checked.metrics and key != "max_drop"
        ]
    usable = {output.name: usable_limits(output) for output in checked.outputs}
    kinds = ", ".join(f"{output.name} as {output.kind}" for output in checked.outputs[:5])
    cure = f"The job reads {kinds}; state another kind under outputs, or another limit."
    problems += [
        f"{key}: no output has this figure. {cure}"
        for key in DriftLimits.model_fields
        if getattr(budget, key) is not None and not any(key in keys for keys in usable.values())
    ]
    for name, limits in budget.outputs.items():
        if name not in usable:
            problems.append(f"outputs.{name}: no such output.{did_you_mean(name, list(usable))}")
            continue
        unusable = sorted(limits.model_dump(exclude_none=True).keys() - usable[name])
        problems += [f"outputs.{name}.{key}: it has no such figure. {cure}" for key in unusable]
    return problems
