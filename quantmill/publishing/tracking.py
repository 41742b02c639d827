"""Log a run to MLflow."""

import json
import re
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from quantmill.config.job import Job, MlflowConfig
from quantmill.errors import BadInput
from quantmill.reporting.records import RunResult

_MAX_PARAM_CHARS = 6000  # MLflow's limit; run.json has the whole value


def check_installed() -> None:
    if not find_spec("mlflow"):
        raise BadInput("mlflow: MLflow is not installed. Install Quantmill's mlflow extra.")


def log_run(config: MlflowConfig, job: Job, result: RunResult, folder: Path) -> str:
    """Settings, each recipe's figures, the reports and the winner. Returns MLflow's run id."""
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client = MlflowClient(config.tracking_uri)
    tags = {"verdict": result.verdict, "exit_code": result.exit_code, "winner": result.winner or ""}
    run = client.create_run(_experiment_id(client, config.experiment), tags=tags, run_name=job.name)
    run_id, status = str(run.info.run_id), "FAILED"
    try:
        now = int(time.time() * 1000)
        client.log_batch(
            run_id,
            params=[Param(_key(name), text) for name, text in _settings(job.to_mapping())],
            metrics=[Metric(_key(name), value, now, 0) for name, value in _figures(result)],
        )
        for path in folder.iterdir():
            if path.is_file():
                client.log_artifact(run_id, str(path))
        status = "FAILED" if result.exit_code else "FINISHED"
    finally:
        client.set_terminated(run_id, status)
    return run_id


def _experiment_id(client: Any, name: str) -> str:
    from mlflow.exceptions import MlflowException

    try:
        return str(client.create_experiment(name))
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        return str(client.get_experiment_by_name(name).experiment_id)


def _settings(mapping: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in mapping.items():
        if isinstance(value, dict) and not prefix:
            yield from _settings(value, f"{name}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            yield prefix + name, text[:_MAX_PARAM_CHARS]


def _figures(result: RunResult) -> Iterator[tuple[str, float]]:
    """Named `<recipe>/<column>`. The winner's also go by the column alone, to compare runs."""
    for row in result.rows:
        for column, value in row.items():
            if isinstance(value, int | float):
                yield f"{row['recipe']}/{column}", value
                if row["recipe"] == result.winner:
                    yield column, value


def _key(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)[:250]
