"""One benchmark run: its data, and each contender's model and cost."""

import json
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.inputs import table_of
from benchmarks.jobs import write_job
from benchmarks.processes import Usage, run_python


@dataclass(frozen=True)
class Entry:
    name: str
    path: Path  # what the contender wrote
    usage: Usage

    @property
    def ok(self):
        return not self.usage.failure

    def cost(self, name):
        """None for a run that failed, so that failing early never looks fast."""
        return getattr(self.usage, name) if self.ok else None

    def row(self):
        usage = self.usage
        busy = f"timed on a busy machine ({usage.cpu_seconds:.0f} s of CPU)"
        note = usage.failure or (busy if usage.other_cores > 0.2 else "")
        costs = {"seconds": self.cost("seconds"), "peak MB": self.cost("peak_mb")}
        return {"contender": self.name, **costs, "note": note}


@dataclass(frozen=True)
class Contest:
    data: Path
    work: Path
    rerun: tuple[str, ...] = ("*",)  # other contenders are taken from the last run, if it had them
    quick: bool = False
    fresh: set[Path] = field(default_factory=set)  # suites share contenders, which run only once

    def table(self, model, part):
        return table_of(model, self.data, part)

    def enter(self, group, name, command, *, suffix=".onnx", repeats=1, always=False):
        """Run `python -m COMMAND OUTPUT` from a cold cache, and keep the fastest of `repeats`."""
        folder = self.work / group
        output, record = folder / f"{name}{suffix}", folder / f"{name}.json"
        wanted = always or any(fnmatch(name, pattern) for pattern in self.rerun)
        if not record.exists() or (wanted and record not in self.fresh):
            self.fresh.add(record)
            folder.mkdir(parents=True, exist_ok=True)
            record.unlink(missing_ok=True)
            runs = [_run_cold(command, output) for _ in range(1 if self.quick else repeats)]
            usage = min(runs, key=lambda run: (not run.failure, run.seconds))
            record.write_text(json.dumps(asdict(usage)))
            print(f"{group}, {name}: {usage.seconds:.1f} s {usage.failure}", file=sys.stderr)
        return Entry(name, output, Usage(**json.loads(record.read_text())))

    def peer(self, model, name):
        command = ["benchmarks.peers", name, model.name, self.table(model, "calibration")]
        return self.enter(model.name, name, command)

    def ours(self, group, name, job, *, repeats=1, **arguments):
        """`quantmill.quantize(**job, **arguments)`."""
        name = f"quantmill-{name}"
        file = write_job(job | arguments, self.work / group / f"{name}.arguments.json")
        return self.enter(group, name, ["benchmarks.ours", file], repeats=repeats)


def _run_cold(command, output):
    output.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        env = {"QUANTMILL_CACHE": f"{scratch}/store", "TMPDIR": scratch}
        return run_python(["-m", *command, output], output.with_suffix(".log"), env=env)
