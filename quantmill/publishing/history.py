"""Past runs, read from their folders: there is no index to lose or to fall out of step."""

import json
import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from quantmill.config.locations import is_url
from quantmill.credentials import redact
from quantmill.errors import BadInput
from quantmill.publishing.folders import RUN_ID_FORMAT
from quantmill.reporting.record import RUN_FILE
from quantmill.reporting.records import RUN_FORMAT, Row

if TYPE_CHECKING:
    import pandas as pd

FIGURES = ("metric", "value", "drop", "kl", "sqnr_db", "latency_p50_ms", "speedup", "size_mb")
COLUMNS = ("started", "job", "exit_code", "winner", *FIGURES, "host", "verdict", "folder")


def history(*places: os.PathLike[str] | str, job: str | None = None) -> "pd.DataFrame":
    """A row per run under these folders or URLs (by default `reports`), the oldest first."""
    import pandas as pd

    table = pd.DataFrame(past_runs(places, job), columns=list(COLUMNS))
    return table.assign(started=pd.to_datetime(table.started, utc=True))


def past_runs(places: Sequence[os.PathLike[str] | str], job: str | None = None) -> list[Row]:
    found = {
        folder: record
        for place in places or ["reports"]
        for folder, record in _records(os.fspath(place), must_exist=bool(places))
        if job in (None, record["name"])
    }
    return [_row(*item) for item in sorted(found.items(), key=lambda item: item[1]["run"])]


def _records(place: str, must_exist: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    import fsspec

    try:
        system, root = fsspec.core.url_to_fs(place, skip_instance_cache=True)
    except (ImportError, ValueError) as error:
        raise BadInput(redact(f"{place} cannot be opened: {error}")) from None
    if must_exist and not system.exists(root):
        raise BadInput(f"{redact(place)} does not exist. Name a folder that holds runs.")
    for path in system.find(root, maxdepth=3):  # <job>/<run>/run.json at the deepest
        folder, _, name = path.rpartition("/")
        if name != RUN_FILE:
            continue
        try:
            record = json.loads(system.cat_file(path))
        except ValueError:
            continue  # another program's file of that name
        if isinstance(record, dict) and record.get("version") == RUN_FORMAT and "run" in record:
            yield redact(system.unstrip_protocol(folder)) if is_url(place) else folder, record


def _row(folder: str, record: dict[str, Any]) -> Row:
    best: Row = next((row for row in record["rows"] if row["recipe"] == record["winner"]), {})
    started = datetime.strptime(record["run"], RUN_ID_FORMAT).replace(tzinfo=UTC)
    own = {"started": started.isoformat(timespec="seconds"), "job": record["name"]}
    cells = best | record | own | {"folder": folder}
    return {column: cells.get(column) for column in COLUMNS}
