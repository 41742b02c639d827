"""Whether a verdict on speed holds while other programs keep the cores busy."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from benchmarks.findings import Check, Findings
from benchmarks.jobs import write_job

RUNS, BUSY_PROCESSES = 20, 2
RECIPES = ("weights-int8", "static")  # the first runs at float's speed, which is near the limit
SPINNING = "import time\nend = time.time() + 3600\nwhile time.time() < end: pass"


@contextmanager
def busy_host():
    with ExitStack() as stack:
        for _ in range(BUSY_PROCESSES):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", SPINNING]))
            stack.callback(process.kill)
        yield


def run(contest, model):
    job = write_job(model.job() | {"recipes": RECIPES}, contest.work / model.name / "busy.yaml")

    def tables(name, count):
        command = ["benchmarks.retime", job, count]
        entry = contest.enter(model.name, name, command, suffix=".tables", always=True)
        return json.loads(entry.path.read_text()) if entry.ok else []

    count = 2 if contest.quick else RUNS
    quiet = tables("quantmill-quiet", 1)
    with busy_host():
        busy = tables("quantmill-busy", count)
    rows = []
    for recipe, expected in quiet[0].items() if quiet else ():
        found = [table[recipe] for table in busy]
        speedups = [row["speedup"] for row in found]
        rows.append(
            {
                "recipe": recipe,
                "status when quiet": expected["status"],
                "speed-up when quiet": expected["speedup"],
                "same status when busy": sum(row["status"] == expected["status"] for row in found),
                "lowest speed-up": min(speedups, default=None),
                "highest speed-up": max(speedups, default=None),
            }
        )
    same = min((row["same status when busy"] for row in rows), default=None)
    return Findings(rows, [Check("runs with the quiet host's verdicts", same, "≥", count)])
