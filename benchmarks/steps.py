"""Time Quantmill's steps up to the written models: `python -m benchmarks.steps JOB... OUTPUT`.

The jobs run one after another in this process. OUTPUT gets the figures of the last.
"""

import json
import sys
import time
from pathlib import Path

from quantmill.config.job import read_job
from quantmill.steps.calibrate import calibrate
from quantmill.steps.load import load
from quantmill.steps.rewrite import rewrite
from quantmill.store.entries import open_store


def time_steps(job):
    store, start = open_store(), time.perf_counter()
    model = load(store, job)
    loaded = time.perf_counter()
    calibrate(store, job, model, list(job.recipes))
    calibrated = time.perf_counter()
    for recipe in job.recipes:
        rewrite(store, job, model, recipe)
    return {
        "load s": loaded - start,
        "calibrate s": calibrated - loaded,
        "rewrite s": time.perf_counter() - calibrated,
    }


if __name__ == "__main__":
    *jobs, output = sys.argv[1:]
    for path in jobs:
        Path(output).write_text(json.dumps(time_steps(read_job(path))))
