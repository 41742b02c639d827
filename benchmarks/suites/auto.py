"""`auto`, given the model and the data and nothing else."""

from benchmarks.comparison import Comparison
from benchmarks.findings import Check, Findings
from benchmarks.jobs import data_settings


def run(contest, model):
    job = {"model": str(model.path), "data": data_settings(model, contest.data)}
    ours = contest.ours(model.name, "auto", job)
    comparison = Comparison(contest, model, [ours])
    comparison.latencies([ours.name])
    checks = [Check("speed-up", comparison.speedup(ours.name), "≥", model.speedup_target)]
    if comparison.baseline.metric:
        checks.append(
            Check("drop in the task metric, %", comparison.drop_percent(ours.name), "≤", 1)
        )
    return Findings(comparison.rows(), checks)
