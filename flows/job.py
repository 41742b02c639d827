"""The flow of one job."""

from pathlib import Path
from typing import Any

from prefect.runtime import flow_run

from quantmill.config.job import Job, read_job
from quantmill.flows.results import ResultFlow, conclude
from quantmill.flows.runner import TaskRunner, on_dask
from quantmill.steps.delivery import run_and_deliver
from quantmill.store import open_store


def quantization(
    job: Any,
    out: Path | None = None,
    cache: Path | None = None,
    sets: list[str] | None = None,
    reports: Path = Path("reports"),
    refresh: bool = False,
    dask: str | None = None,
) -> Any:
    """Run a job, given as a path or a mapping, and write its run folder."""
    job = read_job(job, sets or ())
    store = open_store(cache, refresh)
    with store.in_use(), on_dask(dask):
        return conclude(job.name, run_and_deliver(TaskRunner(store, job), out, reports))


def _run_name() -> str:
    job = flow_run.get_parameters()["job"]
    if isinstance(job, str | Path):
        return Path(job).stem
    return job.name if isinstance(job, Job) else str(dict(job).get("name", "job"))


quantization_flow = ResultFlow(
    quantization,
    name="quantmill",
    flow_run_name=_run_name,
    persist_result=False,
    validate_parameters=False,
)
