"""`dynamic` with no data beside onnxruntime's dynamic quantizer, which reads none either."""

from benchmarks.comparison import Comparison
from benchmarks.findings import Check, Findings
from benchmarks.peers import peers_of


def without_data(contest, model):
    job = {"model": str(model.path), "data": None}
    return contest.ours(model.name, "no-data", job, recipe="dynamic", check=False)


def run(contest, model):
    peers = [name for name in peers_of(model) if name.startswith("ort-dynamic")]
    ours = without_data(contest, model)
    comparison = Comparison(contest, model, [ours, *(contest.peer(model, x) for x in peers)])
    checks = [
        Check(f"error / ORT dynamic's {setting}", comparison.error_ratio(ours.name, peer), "≤", 0.5)
        for setting, peer in (
            ("at its defaults", "ort-dynamic"),
            ("at its best", comparison.most_accurate(peers)),
        )
    ]
    comparison.latencies([ours.name, *peers])
    return Findings(comparison.rows(), checks)
