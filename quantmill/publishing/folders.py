"""Where a run is written, and the pointer to the last one that succeeded."""

import json
from datetime import UTC, datetime
from pathlib import Path

from quantmill.errors import BadInput
from quantmill.publishing.files import check_writable, replacing
from quantmill.reporting.record import RUN_FILE, read_record
from quantmill.reporting.records import RunResult

LATEST = "latest.json"
RUN_ID_FORMAT = "%Y%m%d-%H%M%S-%f"


def new_run_id() -> str:
    """Sorts by time."""
    return datetime.now(UTC).strftime(RUN_ID_FORMAT)


def check_unused(folder: Path) -> None:
    """Refuse a folder that holds anything, or that could not be written when the work is done."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} exists and is not an empty folder. Give --out a new one.")
    check_writable(folder)


def pointer(result: RunResult, run_id: str) -> bytes:
    """The content of `latest.json`. Its paths are relative to it, so the tree can be moved."""
    fields = {"name": result.name, "run": run_id, "model": f"{run_id}/model.onnx"}
    fields |= {"winner": result.winner or "", "verdict": result.verdict}
    return json.dumps({"version": 1, **fields}, indent=2).encode()


def amend_record(folder: Path, **fields: object) -> None:
    """Add to `run.json` what the report could not know."""
    record = read_record(folder) | fields
    with replacing(folder / RUN_FILE) as partial:
        partial.write_text(json.dumps(record, indent=2) + "\n")


def find_run(folder: Path) -> Path:
    """The folder itself, or the run that its `latest.json` names."""
    if folder.name == LATEST:
        folder = folder.parent
    if not (folder / LATEST).is_file():
        return folder
    try:
        return folder / str(json.loads((folder / LATEST).read_bytes())["run"])
    except (ValueError, LookupError, TypeError):
        raise BadInput(f"{folder / LATEST} is damaged. Name a run's folder instead.") from None
