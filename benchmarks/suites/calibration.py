"""What `static-fast` costs, in float passes, and what it gives."""

from benchmarks.comparison import Comparison
from benchmarks.findings import Check, Findings, ratio
from benchmarks.inputs import read_rows
from benchmarks.jobs import job_of, with_data, write_job
from benchmarks.peers import peers_of
from benchmarks.tables import resized

RANGES = ("mse", "minmax", "percentile", "entropy")
VARIANTS = ({}, {"format": "qdq"}, {"per_channel": False})


def sweep(contest, model, count):
    """The first `count` of twelve recipes, in one job."""
    settings = [{"range": method, **variant} for variant in VARIANTS for method in RANGES]
    recipes = [{"name": f"r{i}", "base": "static-fast", **x} for i, x in enumerate(settings)]
    name = f"quantmill-{count}-recipes"
    job = job_of(model, contest.data) | {"recipes": recipes[:count]}
    file = write_job(job, contest.work / model.name / f"{name}.yaml")
    return contest.enter(model.name, name, ["benchmarks.steps", file], suffix=".times")


def run(contest, model):
    job, table = job_of(model, contest.data), contest.table(model, "calibration")

    def static_fast(name, job, method, repeats=1):
        recipe = {"base": "static-fast", "range": method}
        return contest.ours(model.name, name, job, recipe=recipe, check=False, repeats=repeats)

    # A baseline timed on another day would make these ratios meaningless.
    command = ["benchmarks.float_pass", model.name, table]
    float_pass = contest.enter(model.name, "float-pass", command, repeats=3, always=True)
    by_range = {method: static_fast(method, job, method, repeats=2) for method in RANGES}
    default = by_range["mse"]
    longer = resized(table, 10 * len(read_rows(table)), contest.work / model.name / "10x.csv")
    tenfold = static_fast("mse-10x", with_data(job, calibration=str(longer)), "mse")
    one, twelve = sweep(contest, model, 1), sweep(contest, model, 12)

    peers = [contest.peer(model, name) for name in peers_of(model) if name.startswith("ort")]
    comparison = Comparison(contest, model, [default, *peers])
    best = comparison.most_accurate(peer.name for peer in peers)
    portable = comparison.most_accurate(peer.name for peer in peers if "7bit" in peer.name)
    times = comparison.latencies([default.name, best, portable])

    def against(entry, baseline, field):
        return ratio(entry.cost(field), baseline.cost(field))

    checks = [
        Check(f"time / float pass, {method}", against(entry, float_pass, "seconds"), "≤", 1.5)
        for method, entry in by_range.items()
    ]
    checks += [
        Check("peak MB", default.cost("peak_mb"), "<", 1000),
        Check("peak memory, 10x the samples / 1x", against(tenfold, default, "peak_mb"), "≤", 1.1),
        Check("time, 12 recipes / 1", against(twelve, one, "seconds"), "<", 2),
        Check("error / ORT's best", comparison.error_ratio(default.name, best), "≤", 0.5),
        Check(
            "error / ORT's with 7-bit weights",
            comparison.error_ratio(default.name, portable),
            "≤",
            0.5,
        ),
        Check("latency / ORT's best", ratio(times.get(default.name), times.get(best)), "≤", 1.03),
    ]
    others = [float_pass, *(by_range[method] for method in RANGES[1:]), tenfold, one, twelve]
    return Findings(comparison.rows() + [entry.row() for entry in others], checks)
