"""Set the default gate's verdict on each file, ours and the peers', beside the file's true loss."""

import json
from dataclasses import asdict

from benchmarks import spread
from benchmarks.field.catalog import FieldModel
from benchmarks.findings import Findings
from benchmarks.jobs import job_of, with_data, without_labels, write_job
from benchmarks.peers import PEERS, peers_of
from benchmarks.scoring import digest
from benchmarks.truth import Truth, kind_of, truths

ROWS = 64  # the most that the gate sees; a field model has 32
# With these, neither speed nor size refuses a file or shows in the budget that it uses.
ACCURACY_ONLY = {"objective": "size", "budget": {"max_size_mb": 1e9}}


def run(contest, model):
    peers, peer_failures = peer_files(contest, model)
    ours, our_failures = our_files(contest, model)
    files = peers | ours
    found = save_truths(contest, model, files, peer_failures | our_failures)
    scored = {name: path for name, path in files.items() if found[name].loss is not None}
    verdicts = verdicts_on(contest, model, scored) if scored else {}
    return Findings([_row(model, name, found[name], verdicts.get(name, {})) for name in found])


def peer_files(contest, model):
    """The files that were made, and why the others were not, both by name."""
    if isinstance(model, FieldModel):
        arguments = [model.name, model.rows("calibration")]
        entries = [contest.enter(model.name, x, ["benchmarks.peers", x, *arguments]) for x in PEERS]
    else:
        entries = [contest.peer(model, name) for name in peers_of(model)]
    made = {entry.name: entry.path for entry in entries if entry.ok}
    return made, {entry.name: entry.usage.failure for entry in entries if not entry.ok}


def our_files(contest, model):
    """The files that were made, and why the others were not, both by name."""
    calls = spread.calls_of(model, _job(contest, model))
    file = write_job(calls, contest.work / model.name / "quantmill-spread.arguments.json")
    command = ["benchmarks.spread", file]
    entry = contest.enter(model.name, "quantmill-spread", command, suffix=".failures")
    if not entry.ok:
        return {}, dict.fromkeys(calls, entry.usage.failure)
    failures = json.loads(entry.path.read_text())
    made = {name: spread.file_of(entry.path, name) for name in failures if not failures[name]}
    return made, {name: failure for name, failure in failures.items() if failure}


def save_truths(contest, model, files, failures):
    if isinstance(model, FieldModel):
        samples = model.rows("evaluation" if contest.quick else "fresh")
    else:
        samples = contest.table(model, "evaluation")
    found = truths(model, files, samples)
    found |= {name: Truth(left_out=f"it was not made: {why}") for name, why in failures.items()}
    saved = {name: {"path": files.get(name)} | asdict(truth) for name, truth in found.items()}
    text = json.dumps(saved, indent=1, default=str)
    (contest.work / model.name / "truth.json").write_text(text)
    return found


def verdicts_on(contest, model, files):
    """Each file's row in Quantmill's own table of results."""
    folder = contest.work / model.name
    job = with_data(_job(contest, model), limit={"evaluation": ROWS}) | ACCURACY_ONLY
    paths = [write_job(job, folder / "gate.yaml"), *files.values()]
    # Saved verdicts stand only for the job and the files that they were given on.
    stamp, content = folder / "quantmill-gate.digest", digest(*paths)
    stale = not stamp.exists() or stamp.read_text() != content
    command = ["benchmarks.judge", *paths]
    entry = contest.enter(model.name, "quantmill-gate", command, suffix=".verdicts", always=stale)
    stamp.write_text(content)
    if not entry.ok:
        return {name: {"reason": entry.usage.failure} for name in files}
    return json.loads(entry.path.read_text())


def _job(contest, model):
    if isinstance(model, FieldModel):
        return model.job()
    return without_labels(job_of(model, contest.data))


def _row(model, name, truth, verdict):
    return {
        "file": name,
        "output": kind_of(model),
        "loss": truth.loss,
        "set by": max(truth.losses, key=truth.losses.get, default=None),
        "status": verdict.get("status"),
        "budget used": verdict.get("budget_used"),
        "reason": verdict.get("reason"),
        "left out": truth.left_out,
    }
