"""Run one contender in a process of its own, and measure its time and memory (Linux)."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
MEMORY_CAP_MB = 8000


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    anonymous_mb: float  # leaves out mapped files, which the kernel can drop at any time
    other_cores: float  # what other programs used meanwhile; `seconds` is sound only near 0
    exit_code: int
    failure: str


class MemoryWatch(threading.Thread):
    """Samples a process with its descendants, and ends them all if they pass the cap."""

    def __init__(self, pid, cap_mb):
        super().__init__()
        self.pid, self.cap_mb = pid, cap_mb
        self.peak_mb = self.anonymous_mb = 0.0
        self.done = threading.Event()

    def run(self):
        while not self.done.wait(0.02):
            family = list(_memory(self.pid))
            resident = sum(sizes["VmRSS"] for sizes in family)
            self.peak_mb = max(self.peak_mb, resident, *(sizes["VmHWM"] for sizes in family))
            self.anonymous_mb = max(self.anonymous_mb, sum(sizes["RssAnon"] for sizes in family))
            if self.anonymous_mb > self.cap_mb:
                _end_group(self.pid)


def _memory(pid):
    """Sizes in MB for each live process of a tree. getrusage would count the parent's peak too."""
    with suppress(FileNotFoundError, ProcessLookupError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        fields = [line.split() for line in lines if line.startswith(("Vm", "Rss"))]
        if fields:
            yield {name.rstrip(":"): int(size) * 1024 / 1e6 for name, size, _ in fields}
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from _memory(child)


def _end_group(pid):
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def _cpu_seconds(who):
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def _others_cpu_seconds():
    times = psutil.cpu_times()
    ours = _cpu_seconds(resource.RUSAGE_SELF) + _cpu_seconds(resource.RUSAGE_CHILDREN)
    return times.user + times.nice + times.system - ours


def run_python(arguments, log, *, env=None, cap_mb=MEMORY_CAP_MB):
    """Run `python ARGUMENTS` from start to exit, with its output going to the file `log`."""
    log.parent.mkdir(parents=True, exist_ok=True)
    cpu, others = _cpu_seconds(resource.RUSAGE_CHILDREN), _others_cpu_seconds()
    with log.open("w") as output:
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=ROOT,
            env=os.environ | (env or {}),
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    watch = MemoryWatch(child.pid, cap_mb)
    watch.start()
    try:
        code = child.wait()
        seconds = time.perf_counter() - start
    finally:
        watch.done.set()
        watch.join()
        _end_group(child.pid)
    failure = ""
    if watch.anonymous_mb > cap_mb:
        failure = f"needs more than {cap_mb} MB"
    elif code:
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
        failure = f"exit code {code}: {last_line[:200]}"
    return Usage(
        seconds=seconds,
        cpu_seconds=_cpu_seconds(resource.RUSAGE_CHILDREN) - cpu,
        peak_mb=watch.peak_mb,
        anonymous_mb=watch.anonymous_mb,
        other_cores=max(0.0, _others_cpu_seconds() - others) / seconds,
        exit_code=code,
        failure=failure,
    )
