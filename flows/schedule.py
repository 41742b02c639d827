"""Serve jobs as a deployment on a schedule."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from prefect import serve
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron, Schedule
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from quantmill.errors import BadInput
from quantmill.flows.batch import batch_flow, batch_name
from quantmill.flows.server import prefect_api


def serve_jobs(
    jobs: list[Path],
    cron: str,
    timezone: str | None,
    name: str | None,
    ui_port: int,
    announce: Callable[[str, str], None],
    **parameters: Any,
) -> None:
    """Run until interrupted. Only paths are stored, so each run reads the jobs afresh."""
    schedule = _schedule(cron, timezone)
    with prefect_api(ui_port) as api_url:
        deployment = RunnerDeployment.from_flow(
            batch_flow,
            name=name or batch_name(jobs),
            schedule=schedule,
            parameters={"jobs": [str(path.absolute()) for path in jobs], **parameters},
            concurrency_limit=ConcurrencyLimitConfig(
                limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
            ),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        deployment.entrypoint = "quantmill.flows.batch_flow"
        announce(deployment.name, get_current_settings().ui_url or api_url.removesuffix("/api"))
        serve(deployment, print_starting_message=False)


def _schedule(cron: str, timezone: str | None) -> Schedule:
    try:
        return Cron(cron, timezone=timezone and ZoneInfo(timezone).key)
    except (ValueError, KeyError) as error:
        example = '--cron "0 2 * * *" --timezone Europe/Paris'
        raise BadInput(f"The schedule is not valid: {error}. An example: {example}") from None
