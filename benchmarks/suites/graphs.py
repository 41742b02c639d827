"""Whether planning and rewriting are linear in the number of nodes."""

import json

import numpy as np

from benchmarks import synthetic
from benchmarks.findings import Check, Findings, ratio
from benchmarks.jobs import write_job


def run(contest, _):
    folder = contest.work / "graphs"

    def job(nodes):
        model = synthetic.deep(folder / f"deep-{nodes}.onnx", nodes)
        data = {"calibration": str(folder / "samples.npy"), "holdout": 0}
        settings = {"model": str(model), "data": data, "recipes": ["static-fast"]}
        return write_job(settings, folder / f"deep-{nodes}.yaml")

    warm_up = job(8)  # pays for the imports, which would flatter the ratio
    np.save(folder / "samples.npy", np.random.default_rng(0).random((8, 8, 4, 4), np.float32))
    rows = []
    for nodes in (200, 2000) if contest.quick else (2000, 20_000):
        command = ["benchmarks.steps", warm_up, job(nodes)]
        entry = contest.enter("graphs", f"quantmill-{nodes}-nodes", command, suffix=".times")
        steps = json.loads(entry.path.read_text()) if entry.ok else {}
        rows.append(steps | {"all s": sum(steps.values()) or None} | entry.row())
    small, large = rows
    checks = [
        Check(f"{figure}, 10x the nodes / 1x", ratio(large.get(key), small.get(key)), "≤", 12)
        for figure, key in (
            ("time to plan and rewrite", "rewrite s"),
            ("time in all, with onnxruntime's", "all s"),
        )
    ]
    return Findings([{"contender": row["contender"]} | row for row in rows], checks)
