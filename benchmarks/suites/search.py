"""`auto` under a limit on the error: alone, and beside NNCF's accuracy control."""

from benchmarks.comparison import Comparison
from benchmarks.findings import Check, Findings, ratio
from benchmarks.jobs import job_of, without_labels

BUDGET_KEYS = {"classify": "max_kl", "embed": "max_cosine_distance"}
LIMITS = {"mobilenetv3": 0.07}
HARD_LIMITS = {"mobilenetv3": 0.01, "minilm": 0.0003}  # meant to be beyond both tools' presets
PATIENCE = 200  # seconds, after which NNCF is stopped


def bounded_auto(contest, model, limit):
    job = without_labels(job_of(model, contest.data))
    return contest.ours(model.name, f"auto-{limit:g}", job, budget={BUDGET_KEYS[model.task]: limit})


def nncf_search(contest, model, limit):
    table = contest.table(model, "calibration")
    command = ["benchmarks.nncf_search", model.name, table, limit, PATIENCE]
    return contest.enter(model.name, f"nncf-search-{limit:g}", command)


def run_alone(contest, model):
    limit = LIMITS[model.name]
    ours = bounded_auto(contest, model, limit)
    comparison = Comparison(contest, model, [ours])
    comparison.latencies([ours.name])
    checks = [
        Check("error", comparison.figure(ours.name, "error"), "≤", limit),
        Check("speed-up", comparison.speedup(ours.name), ">", 1),
    ]
    return Findings(comparison.rows(), checks)


def run(contest, model):
    limit, job = HARD_LIMITS[model.name], job_of(model, contest.data)
    ours, peer = bounded_auto(contest, model, limit), nncf_search(contest, model, limit)
    preset = contest.ours(model.name, model.preset, job, recipe=model.preset, check=False)
    plain_peer = contest.peer(model, "nncf-tuned")
    comparison = Comparison(contest, model, [ours, peer, preset, plain_peer])
    times = comparison.latencies([ours.name, peer.name])

    def of_limit(entry):
        return ratio(comparison.figure(entry.name, "error"), limit)

    # A search that was stopped would have taken longer still.
    seconds = peer.usage.seconds if peer.usage.seconds >= PATIENCE else peer.cost("seconds")
    checks = [
        Check("time / NNCF's", ratio(ours.cost("seconds"), seconds), "≤", 0.5),
        Check("latency / NNCF's", ratio(times.get(ours.name), times.get(peer.name)), "≤", 1),
        Check("error / limit", of_limit(ours), "≤", 1),
        Check("error without search / limit", of_limit(preset), ">", 1),
        Check("NNCF's error without search / limit", of_limit(plain_peer), ">", 1),
    ]
    return Findings(comparison.rows(), checks)
