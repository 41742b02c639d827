"""Show a result in Prefect: a table, and a state that fails unless a model is published."""

import json
import re
from typing import Any

from prefect import Flow, State
from prefect.artifacts import create_table_artifact
from prefect.states import Failed

from quantmill.credentials import redact
from quantmill.errors import ExitCode
from quantmill.flows.server import prefect_api
from quantmill.publishing.batches import BatchResult
from quantmill.reporting.records import MAIN_COLUMNS, RunResult
from quantmill.reporting.table import figure_text, plain_markdown

_STATE_NAMES = {ExitCode.BAD_INPUT: "BadInput", ExitCode.OVER_BUDGET: "OverBudget"}


class NotPublished(Exception):
    def __init__(self, result: RunResult | BatchResult) -> None:
        super().__init__(result.verdict)
        self.result = result


def conclude(name: str, result: RunResult | BatchResult) -> RunResult | BatchResult | State[Any]:
    """What the flow's function returns."""
    rows = result.rows
    columns = [c for c in ("job", *MAIN_COLUMNS) if any(figure_text(r.get(c)) for r in rows)]
    create_table_artifact(
        [{column: figure_text(row.get(column)) for column in columns} for row in rows],
        key="-".join(["results", *re.findall(r"[a-z0-9]+", name.lower())]),
        description=plain_markdown(result.verdict),
    )
    if result.exit_code == ExitCode.PUBLISHED:
        return result
    state_name = _STATE_NAMES.get(ExitCode(result.exit_code), "Failed")
    return Failed(name=state_name, message=result.verdict, data=NotPublished(result))


class ResultFlow(Flow[..., Any]):
    """A flow that needs no set-up, and gives its caller the result whatever the verdict."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with prefect_api():
            try:
                return super().__call__(*args, **kwargs)
            except NotPublished as failure:
                return failure.result

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """This is what the server stores and the UI shows."""
        stored: dict[str, Any] = json.loads(
            redact(json.dumps(super().serialize_parameters(parameters)))
        )
        return stored
