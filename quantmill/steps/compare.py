"""Put ONNX files that any tool made, or finished runs, into one table."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from quantmill.config.job import Job
from quantmill.errors import BadInput, explain
from quantmill.graph.records import Candidate, LoadedModel
from quantmill.graph.sources import locate_model
from quantmill.reporting.record import read_record
from quantmill.reporting.records import Row, RunResult
from quantmill.reporting.verdict import Assessment, Entrant
from quantmill.steps.check import check_evaluation
from quantmill.steps.evaluate import evaluate
from quantmill.steps.load import load
from quantmill.steps.measure import measure
from quantmill.steps.report import conclude
from quantmill.store import Store


def compare(
    store: Store,
    job: Job,
    models: Mapping[str, os.PathLike[str] | str],
    out: Path | None = None,
    timed: bool = True,
) -> RunResult:
    """Judge each named file against the job's float model, data and budget."""
    if not models or "float" in models:
        raise BadInput("Name at least one model to compare, and name none of them float.")
    with store.in_use():
        model = load(store, job)
        files = {name: locate_model(store, os.fspath(source)) for name, source in models.items()}
        check_evaluation(store, job, model)
        entrants = [_entrant(store, job, model, n, Candidate(file=f)) for n, f in files.items()]
        sound = {entrant.name: files[entrant.name] for entrant in entrants if not entrant.error}
        timings = measure(store, job, model, sound) if timed and sound else None
        return conclude(store, Assessment(job, model, entrants, timings), out)


def _entrant(
    store: Store, job: Job, model: LoadedModel, name: str, candidate: Candidate
) -> Entrant:
    try:
        return Entrant(name, None, candidate, evaluate(store, job, model, candidate.file))
    except Exception as error:
        return Entrant(name, None, candidate, None, explain(error), isinstance(error, BadInput))


def rows_of_runs(folders: Mapping[str, Path]) -> tuple[list[Row], Sequence[str]]:
    """The rows as each run recorded them, and the ways in which the runs are not comparable."""
    records = {name: read_record(folder) for name, folder in folders.items()}
    rows = [{"run": name, **row} for name, record in records.items() for row in record["rows"]]
    settings = {
        "float models": [record["inputs"]["model"] for record in records.values()],
        "evaluation data": [r["inputs"]["data"].get("evaluation") for r in records.values()],
        "hosts": [record["timings"] and record["timings"]["host"] for record in records.values()],
    }
    return rows, [
        f"These runs had different {what}."
        for what, values in settings.items()
        if len(set(filter(None, values))) > 1
    ]
