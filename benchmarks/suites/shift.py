"""The error on inputs that are unlike the calibration data, beside the peers'."""

from functools import partial

import numpy as np

from benchmarks import measures
from benchmarks.catalog import HOME
from benchmarks.comparison import Comparison
from benchmarks.findings import Check, Findings, ratio
from benchmarks.inputs import read_rows
from benchmarks.jobs import job_of
from benchmarks.peers import peers_of
from benchmarks.scoring import digest, input_names, open_session
from benchmarks.shifts import SOURCE, kinds_of, shifted_feeds
from benchmarks.suites.no_data import without_data
from benchmarks.tables import write_rows

RIVALS = 4  # the most accurate peers on like data; the others are far behind
QUERIES, QUERY_WORDS = 160, 3
MAX_ERROR_FROM_QUERIES = {"minilm": 0.005}  # on passages


def run(contest, model):
    job, peers = job_of(model, contest.data), peers_of(model)
    ours = contest.ours(model.name, model.preset, job, recipe=model.preset, check=False)
    blind = without_data(contest, model)
    comparison = Comparison(contest, model, [contest.peer(model, name) for name in peers])
    rivals = sorted(comparison.scores, key=partial(comparison.figure, field="error"))[:RIVALS]
    entries = [ours, blind, *(comparison.entries[name] for name in rivals)]
    if model.name in MAX_ERROR_FROM_QUERIES:
        entries.append(from_queries(contest, model, job))
    errors = {entry.name: errors_of(contest, model, entry) for entry in entries}

    checks = []
    for number, kind in enumerate(kinds_of(model), 1):
        own = errors[ours.name].get(kind)
        best = min((errors[name][kind] for name in rivals), default=None)
        checks += [
            Check(f"shift {number}: error / best peer's", ratio(own, best), "≤", 0.5),
            Check(
                f"shift {number}: error / ours without data",
                ratio(own, errors[blind.name].get(kind)),
                "≤",
                1,
            ),
        ]
    if limit := MAX_ERROR_FROM_QUERIES.get(model.name):
        error = errors[entries[-1].name].get("passages")
        checks.append(Check("error on passages, calibrated on queries", error, "<", limit))
    return Findings([{"contender": name} | found for name, found in errors.items()], checks)


def from_queries(contest, model, job):
    """Calibrated on the first few words of each text."""
    texts = [row["text"] for row in read_rows(contest.table(model, "calibration"))[:QUERIES]]
    rows = [{"text": " ".join(text.split()[:QUERY_WORDS])} for text in texts]
    table = write_rows(rows, contest.work / model.name / "queries.csv")
    data = {"path": str(table), "text": {"tokenizer": job["data"]["text"]["tokenizer"]}}
    queries = {"model": job["model"], "data": data}
    return contest.ours(model.name, "from-queries", queries, recipe=model.preset, check=False)


def errors_of(contest, model, entry):
    if not entry.ok:
        return {}
    expected, actual = (predictions(contest, model, path) for path in (model.path, entry.path))
    return {kind: measures.error(model.task, expected[kind], actual[kind]) for kind in expected}


def predictions(contest, model, path):
    """By kind of shift. They are kept by content, so a file is run only once."""
    inputs = digest(path, SOURCE, contest.table(model, "evaluation"))
    saved = HOME / "predictions" / f"{model.name}-shifted-{inputs}.npz"
    if not saved.exists():
        session, found = open_session(path), {}
        for kind in kinds_of(model):
            feeds = shifted_feeds(model, input_names(session), contest.data, kind)
            rows = [measures.predict(model.task, session.run(None, x)[0], x) for x in feeds]
            found[kind] = np.concatenate(rows)
        saved.parent.mkdir(parents=True, exist_ok=True)
        np.savez(saved, **found)
    return dict(np.load(saved))
