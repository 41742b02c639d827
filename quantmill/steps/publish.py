"""Steps that send a finished run elsewhere. Their effects are outside the store, so never a hit."""

from pathlib import Path

from quantmill.config.job import Job, MlflowConfig
from quantmill.publishing import remote, tracking
from quantmill.reporting.records import RunResult
from quantmill.store import Miss, Store


def check_destinations(job: Job) -> None:
    if job.publish:
        remote.check_url(job.publish)
    if job.mlflow:
        tracking.check_installed()


def publish(store: Store, job: Job, url: str, result: RunResult, folder: Path, run_id: str) -> str:
    if store.hits_only:
        raise Miss("publish")
    return remote.upload(url, result, folder, run_id)


def track(store: Store, job: Job, config: MlflowConfig, result: RunResult, folder: Path) -> str:
    with store.computing("mlflow"):  # in turn, as first uses of a local database race
        return tracking.log_run(config, job, result, folder)
