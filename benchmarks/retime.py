"""Time and judge a job's models again and again: `python -m benchmarks.retime JOB COUNT OUTPUT`."""

import json
import shutil
import sys
from pathlib import Path

from quantmill.config.job import read_job
from quantmill.steps.pipeline import Runner, run_steps
from quantmill.steps.report import report
from quantmill.store import open_store

if __name__ == "__main__":
    store, job, tables = open_store(), read_job(sys.argv[1]), []
    for _ in range(int(sys.argv[2])):
        for timing in store.root.glob("entries/measure-*"):
            shutil.rmtree(timing)
        result = report(store, job, *run_steps(Runner(store, job)), None)
        tables.append({row["recipe"]: row for row in result.rows[1:]})
    Path(sys.argv[3]).write_text(json.dumps(tables))
