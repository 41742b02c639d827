"""Apply Quantmill's gate to ONNX files: `python -m benchmarks.judge JOB FILE... OUTPUT`."""

import json
import sys
from pathlib import Path

from quantmill.config.job import read_job
from quantmill.steps.compare import compare
from quantmill.store import open_store

if __name__ == "__main__":
    job, *files, output = map(Path, sys.argv[1:])
    result = compare(open_store(), read_job(job), {file.stem: file for file in files}, timed=False)
    output.write_text(json.dumps({row["recipe"]: row for row in result.rows}, indent=1))
