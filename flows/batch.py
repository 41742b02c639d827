"""The flow of many jobs."""

from pathlib import Path
from typing import Any

from prefect.runtime import flow_run

from quantmill.config.job import Job
from quantmill.flows.job import quantization_flow
from quantmill.flows.results import ResultFlow, conclude
from quantmill.flows.runner import on_dask, slots
from quantmill.publishing.batches import BatchResult, failure, gather_jobs, write_batch
from quantmill.publishing.folders import check_unused, new_run_id
from quantmill.reporting.records import RunResult
from quantmill.store import open_store
from quantmill.tasks.threads import map_at_once


def batch(
    jobs: list[Any],
    out: Path | None = None,
    cache: Path | None = None,
    sets: list[str] | None = None,
    reports: Path = Path("reports"),
    refresh: bool = False,
    dask: str | None = None,
    at_once: int | None = None,
) -> Any:
    """Run jobs, given as paths, folders or mappings. One's failure does not stop the rest."""
    folder = Path(out or Path(reports) / ".batches" / new_run_id()).absolute()
    check_unused(folder)

    def run_one(job: Job | RunResult) -> RunResult:
        if isinstance(job, RunResult):
            return job
        try:
            own = folder / job.name if out else None
            result: RunResult = quantization_flow(job, own, cache, reports=reports, refresh=refresh)
        except Exception as error:
            return failure(job.name, error)
        return result

    with open_store(cache).in_use(), on_dask(dask):
        found = gather_jobs(_listed(jobs), sets or ())
        result = BatchResult(results=map_at_once(run_one, found, at_once or slots()), folder=folder)
    write_batch(result)
    return conclude(batch_name(jobs), result)


def _listed(jobs: Any) -> list[Any]:
    return [jobs] if isinstance(jobs, str | Path | dict | Job) else list(jobs)


def batch_name(jobs: list[Any]) -> str:
    first, *others = _listed(jobs) or ["nothing"]
    name = Path(first).resolve().stem if isinstance(first, str | Path) else "jobs"
    return f"batch of {name}" + (f" and {len(others)} more" if others else "")


batch_flow = ResultFlow(
    batch,
    name="quantmill-batch",
    flow_run_name=lambda: batch_name(flow_run.get_parameters()["jobs"]),
    persist_result=False,
    validate_parameters=False,
)
