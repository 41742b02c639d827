"""run.json: all that is needed to trust a run, and to repeat it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from quantmill import __version__
from quantmill.config.data import Part
from quantmill.credentials import redact
from quantmill.data.fingerprint import fingerprint
from quantmill.errors import BadInput
from quantmill.evaluation.keys import cpu_name
from quantmill.reporting.records import RUN_FORMAT, RunResult
from quantmill.reporting.verdict import Assessment, Standing
from quantmill.store.hashing import engine_digest, library_versions

RUN_FILE = "run.json"


def run_record(run: Assessment, result: RunResult) -> str:
    """Strict JSON, in which a figure that is not finite is null."""
    was_read = any(entrant.evaluation for entrant in run.entrants)
    parts: Sequence[Part] = get_args(Part) if was_read else ()
    record = {
        "version": RUN_FORMAT,
        **result.model_dump(exclude={"folder", "model"}),
        "job": run.job.to_mapping(),
        "inputs": {
            "model": run.model and run.model.original.digest,
            "data": {part: fingerprint(run.job.data, part) for part in parts},
        },
        "libraries": {"quantmill": __version__, **library_versions()},
        "engine": engine_digest(),
        "cpu": run.timings.cpu if run.timings else cpu_name(),
        "candidates": {standing.name: _candidate(standing) for standing in run.standings},
        "timings": run.timings and run.timings.model_dump(),
    }
    strict = json.loads(json.dumps(record), parse_constant=lambda _: None)
    return redact(json.dumps(strict, indent=2)) + "\n"


def _candidate(standing: Standing) -> dict[str, Any]:
    entrant = standing.entrant
    record: dict[str, Any] = {
        "status": standing.status,
        "recipe": entrant.recipe and entrant.recipe.model_dump(mode="json"),
        "evaluation": entrant.evaluation and entrant.evaluation.model_dump(),
    }
    if entrant.candidate:
        record |= entrant.candidate.model_dump(exclude={"file"})
        record |= entrant.candidate.file.model_dump(exclude={"path"})
    return record


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads((folder / RUN_FILE).read_bytes())
        version = record["version"]
    except (OSError, ValueError, LookupError, TypeError):
        raise BadInput(f"{folder} is not a run folder: it has no readable {RUN_FILE}.") from None
    if version != RUN_FORMAT:
        raise BadInput(f"{folder} has format {version}; this Quantmill reads format {RUN_FORMAT}.")
    return record


def reproducing_job(run: Assessment) -> dict[str, Any]:
    """The job less its defaults, with the featured model's resolved recipe."""
    job = run.job.model_dump(mode="json", exclude_defaults=True, exclude={"publish", "mlflow"})
    recipe = run.featured.entrant.recipe if run.featured else None
    # In full: a preset's settings are not the defaults.
    job["recipes"] = [r.model_dump(mode="json") for r in ([recipe] if recipe else run.job.recipes)]
    if not any(entrant.recipe for entrant in run.entrants):
        del job["recipes"]
    redacted: dict[str, Any] = json.loads(redact(json.dumps(job)))
    return redacted
