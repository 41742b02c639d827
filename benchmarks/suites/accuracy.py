"""`static` on CNNs and `dynamic` on transformers, beside every peer."""

from benchmarks.comparison import Comparison
from benchmarks.findings import Check, Findings, ratio
from benchmarks.jobs import job_of
from benchmarks.latency import SETUPS
from benchmarks.peers import peers_of

CLOSE = 1.25  # a peer this near the fastest, at batch 1 on one thread, is timed in every set-up


def latency_checks(comparison, ours, peers):
    first = comparison.latencies([ours, *peers])
    fastest = min((first[name] for name in peers if name in first), default=0)
    rivals = [name for name in peers if name in first and first[name] <= CLOSE * fastest]
    for batch, threads in SETUPS:
        alone = (batch, threads) == (1, 1)
        times = first if alone else comparison.latencies([ours, *rivals], batch, threads)
        value = ratio(times.get(ours), min((times[name] for name in rivals), default=None))
        yield Check(f"latency / fastest peer's, batch {batch}, threads {threads}", value, "≤", 1.03)


def run(contest, model):
    job, peers = job_of(model, contest.data), peers_of(model)
    entries = [contest.ours(model.name, model.preset, job, recipe=model.preset, check=False)]
    entries += [contest.peer(model, name) for name in peers]
    comparison, ours = Comparison(contest, model, entries), entries[0].name
    best = comparison.most_accurate(peers)
    nncf = comparison.most_accurate(name for name in peers if name.startswith("nncf"))

    def against_nncf(field):
        return ratio(comparison.cost(ours, field), comparison.cost(nncf, field))

    checks = [
        Check("error / best peer's", comparison.error_ratio(ours, best), "≤", model.error_target),
        *latency_checks(comparison, ours, peers),
        Check("size / float", comparison.figure(ours, "size"), "≤", model.size_target),
        Check("time / NNCF's", against_nncf("seconds"), "≤", 1 if model.convolutional else 0.5),
        Check("peak memory / NNCF's", against_nncf("peak_mb"), "<", 1),
    ]
    return Findings(comparison.rows(), checks)
