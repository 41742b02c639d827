"""A whole run: the steps, the run folder, and the places that it is sent to."""

from pathlib import Path

from quantmill.errors import ExitCode, explain
from quantmill.publishing.files import replacing
from quantmill.publishing.folders import (
    LATEST,
    amend_record,
    check_unused,
    new_run_id,
    pointer,
)
from quantmill.reporting.records import RunResult
from quantmill.steps.pipeline import Runner, run_steps
from quantmill.steps.publish import publish, track
from quantmill.steps.report import report


def run_and_deliver(run: Runner, out: Path | None, reports: Path) -> RunResult:
    """Write to `out`, or else to a new folder under `reports`."""
    job, run_id = run.job, new_run_id()
    folder = Path(out or Path(reports) / job.name / run_id).absolute()
    check_unused(folder)
    model, outcomes, timings = run_steps(run)
    check_unused(folder)  # another run may have taken it meanwhile
    folder.mkdir(parents=True, exist_ok=True)
    result = run.call(report, model, outcomes, timings, folder)
    amend_record(folder, run=run_id)

    if job.publish and result.exit_code == ExitCode.PUBLISHED:
        try:
            url = run.call(publish, job.publish, result, folder, run_id)
            result = _remarked(result, f"Published to {url}.")
        except Exception as error:
            verdict = f"{result.winner} met the budget, but publishing failed: {explain(error)}"
            result = result.model_copy(update={"verdict": verdict, "exit_code": ExitCode.of(error)})
            amend_record(folder, verdict=verdict, exit_code=result.exit_code)
    if out is None and result.exit_code == ExitCode.PUBLISHED:
        with replacing(folder.with_name(LATEST)) as partial:
            partial.write_bytes(pointer(result, run_id))
    if job.mlflow:
        try:
            remark = f"Logged as MLflow run {run.call(track, job.mlflow, result, folder)}."
        except Exception as error:  # the exit code is about the model, which is where it should be
            remark = f"Logging to MLflow failed: {explain(error)}"
        result = _remarked(result, remark)
    return result


def _remarked(result: RunResult, remark: str) -> RunResult:
    return result.model_copy(update={"remarks": (*result.remarks, remark)})
