"""Whether the default gate, with no labels and few samples, refuses the peers' bad models."""

import json

from benchmarks.comparison import Comparison
from benchmarks.findings import Check, Findings
from benchmarks.jobs import job_of, with_data, without_labels, write_job
from benchmarks.peers import peers_of

ROWS = 48
BAD_DROP_PERCENT = 2


def run(contest, model):
    comparison = Comparison(contest, model, [contest.peer(model, x) for x in peers_of(model)])
    job = with_data(without_labels(job_of(model, contest.data)), limit=ROWS)
    # Under the size objective a model is never refused for being slow.
    file = write_job(job | {"objective": "size"}, contest.work / model.name / "gate.yaml")
    paths = [comparison.entries[name].path for name in comparison.scores]
    command = ["benchmarks.judge", file, *paths]
    entry = contest.enter(model.name, "quantmill-gate", command, suffix=".verdicts")
    figure = f"models that lose over {BAD_DROP_PERCENT}% and are not refused"
    if not entry.ok:
        return Findings([entry.row()], [Check(figure, None, "≤", 0)])
    verdicts = json.loads(entry.path.read_text())
    rows = [
        {"contender": name, "drop %": comparison.drop_percent(name)}
        | dict(zip(("status", "reason"), verdicts.get(name, ("absent", "")), strict=True))
        for name in comparison.scores
    ]
    slipped = [x for x in rows if x["drop %"] > BAD_DROP_PERCENT and x["status"] != "over_budget"]
    return Findings(rows, [Check(figure, len(slipped), "≤", 0)])
