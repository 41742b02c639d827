"""Memory on a model over 2 GB."""

import numpy as np

from benchmarks import synthetic
from benchmarks.findings import Check, Findings, ratio


def run(contest, _):
    folder = contest.work / "large"
    layers, width = (16, 2048) if contest.quick else (34, 4096)
    model = synthetic.wide(folder / "wide.onnx", layers, width)
    megabytes = model.with_suffix(".data").stat().st_size / 1e6
    np.save(folder / "samples.npy", np.random.default_rng(0).random((16, width), np.float32))
    rows, checks = [], []
    for recipe, data, target in (("weights-int8", None, 1), ("static-fast", "samples.npy", 2)):
        job = {"model": str(model), "data": data and str(folder / data)}
        entry = contest.ours("large", recipe, job, recipe=recipe, check=False)
        anonymous = entry.cost("anonymous_mb")
        rows.append(entry.row() | {"anonymous MB": anonymous, "model MB": megabytes})
        figure = f"anonymous memory / file size, {recipe}"
        checks.append(Check(figure, ratio(anonymous, megabytes), "<", target))
    model.with_suffix(".data").unlink()
    return Findings(rows, checks)
