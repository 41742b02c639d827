"""benchmarks/operations.py as a suite."""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.operations import Bench, measure


def run(contest, _):
    jobs, repeats = (2, 1) if contest.quick else (20, 3)
    # Bench sets its own Prefect home and store, which later suites must not inherit.
    with patch.dict(os.environ), tempfile.TemporaryDirectory() as folder:
        return measure(Bench(Path(folder)), jobs, repeats)
