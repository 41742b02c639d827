import sys

import pytest

from benchmarks.contest import Entry
from benchmarks.processes import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")


def in_grandchild(seconds):
    code = f"import time; block = b'x' * 200_000_000; time.sleep({seconds})"
    return ["-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {code!r}])"]


def test_memory_counts_descendants_and_not_the_harness(tmp_path):
    ballast = b"x" * 300_000_000
    usage = run_python(in_grandchild(1), tmp_path / "log")
    assert 200 < usage.anonymous_mb <= usage.peak_mb < len(ballast) / 1e6
    assert not usage.failure


def test_a_contender_past_the_cap_is_ended_and_has_no_cost(tmp_path):
    usage = run_python(in_grandchild(60), tmp_path / "log", cap_mb=100)
    assert usage.failure == "needs more than 100 MB"
    assert usage.exit_code == -9
    assert Entry("greedy", tmp_path, usage).cost("seconds") is None


def test_a_failure_carries_the_last_line_of_output(tmp_path):
    usage = run_python(["-c", "raise ValueError('no such layer')"], tmp_path / "log")
    assert usage.failure == "exit code 1: ValueError: no such layer"
