"""Print what a run found."""

import sys
from typing import Any

from quantmill.cli.terminal import print_json, print_table
from quantmill.errors import ExitCode
from quantmill.publishing.batches import BatchResult
from quantmill.reporting.records import MAIN_COLUMNS, RunResult

_MAX_REASON_CHARS = 70


def show(result: RunResult | BatchResult, as_json: bool) -> int:
    """Returns the exit code."""
    runs = result.results if isinstance(result, BatchResult) else [result]
    if as_json:
        print_json(_document(result))
    else:
        if any(row["status"] != "failed" for row in result.rows) or len(runs) > 1:
            rows = [row | {"reason": _brief(row.get("reason"))} for row in result.rows]
            print_table(rows, ["job", *MAIN_COLUMNS])
            print()
        sys.stdout.flush()
    for run in runs:
        prefix = f"{run.name}: " if isinstance(result, BatchResult) else ""
        is_error = run.exit_code in (ExitCode.FAILED, ExitCode.BAD_INPUT)
        if is_error:
            print(prefix + run.verdict, file=sys.stderr)
        if not as_json:
            for line in [*([] if is_error else [run.verdict]), *_failures(run), *run.remarks]:
                print(prefix + line)
    if not as_json:
        if isinstance(result, BatchResult):
            print(f"{result.verdict} The table is {result.folder / 'results.csv'}")
        elif result.folder or result.model:
            print(f"Wrote {result.folder or result.model}")
    return result.exit_code


def _failures(run: RunResult) -> list[str]:
    """Errors that neither the table nor the verdict gives in full."""
    reasons = {row["recipe"]: str(row["reason"]) for row in run.rows if row["status"] == "failed"}
    return [
        f"{recipe} failed: {reason}"
        for recipe, reason in reasons.items()
        if _brief(reason) != reason and reason not in run.verdict
    ]


def _brief(reason: object) -> str:
    text = " ".join(str(reason or "").split())
    return text if len(text) <= _MAX_REASON_CHARS else text[: _MAX_REASON_CHARS - 3] + "..."


def _document(result: RunResult | BatchResult) -> dict[str, Any]:
    if isinstance(result, RunResult):
        return {"version": 1, **result.model_dump()}
    return {
        "version": 1,
        "verdict": result.verdict,
        "exit_code": result.exit_code,
        "folder": result.folder,
        "jobs": [_document(run) for run in result.results],
    }
