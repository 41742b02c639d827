"""Time Quantmill's steps up to the written models: `python -m benchmarks.steps JOB... OUTPUT`.

The jobs run one after another in this process. OUTPUT gets the figures of the last.
"""

import json
import sys
import time
from pathlib import Path
from unittest.mock import patch

from quantmill.config.job import read_job
from quantmill.steps import rewrite as steps
from quantmill.steps.calibrate import calibrate
from quantmill.steps.load import load
from quantmill.store.entries import open_store


def timed(function, seconds):
    def call(*arguments):
        start = time.perf_counter()
        function(*arguments)
        seconds.append(time.perf_counter() - start)

    return call


def time_steps(job):
    store, start = open_store(), time.perf_counter()
    model = load(store, job)
    loaded = time.perf_counter()
    calibrate(store, job, model, list(job.recipes))
    calibrated = time.perf_counter()
    with patch.object(steps, "_try_out", timed(steps._try_out, try_outs := [])):
        for recipe in job.recipes:
            steps.rewrite(store, job, model, recipe)
    return {
        "load s": loaded - start,
        "calibrate s": calibrated - loaded,
        "rewrite s": time.perf_counter() - calibrated - sum(try_outs),
        "onnxruntime loads it s": sum(try_outs),
    }


if __name__ == "__main__":
    *jobs, output = sys.argv[1:]
    for path in jobs:
        Path(output).write_text(json.dumps(time_steps(read_job(path))))
