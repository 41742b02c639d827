"""Timing, on a clock that the test winds."""

import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from quantmill.concurrency import core_count
from quantmill.config.latency import LatencyConfig
from quantmill.errors import BadInput, TransientFault
from quantmill.evaluation import latency, turns
from quantmill.evaluation.profile import ms_by_node, node_times
from quantmill.graph.sources import locate_model
from quantmill.steps.load import load
from quantmill.steps.measure import measure
from tests.evaluation.models import QUICK, Classifier, linear, save


class Host:
    """Clocks that move only as scripted calls run. `waits` is what other programs add to a call."""

    def __init__(self, monkeypatch, slowness=lambda _: 1, waits=lambda *_: 0):
        self.wall = self.cpu = 0.0
        self.calls, self.slowness, self.waits = [], slowness, waits
        clocks = SimpleNamespace(
            perf_counter=lambda: self.wall, thread_time=lambda: self.cpu, sleep=lambda _: None
        )
        monkeypatch.setattr(turns, "time", clocks)
        monkeypatch.setattr(turns, "_has_fine_cpu_clock", lambda: True)
        monkeypatch.setattr(turns, "_watch_cores", self.watch)

    def watch(self, threads):
        wall, cpu = self.wall, self.cpu
        return lambda: 1 - (self.cpu - cpu) / (self.wall - wall)

    def model(self, name, cost):
        def run():
            self.calls.append(name)
            first_use = 50 if self.calls.count(name) == 1 else 1
            spent = cost * first_use * self.slowness(len(self.calls))
            self.cpu += spent
            self.wall += spent + self.waits(name, len(self.calls))

        return run

    def timed(self, threads):
        calls = [self.model("a", 0.02), self.model("b", 0.01)]
        slow, fast = turns.undisturbed_turns(calls, LatencyConfig(), threads, on_cpu=True)
        return latency._latency(fast, slow)


def test_turns_cancel_a_host_that_slows_down(monkeypatch):
    host = Host(monkeypatch, slowness=lambda call: 1 if call < 20 else 3)
    found = host.timed(threads=1)
    assert (found.speedup.low, found.speedup.high) == pytest.approx((2, 2))
    assert found.p95_ms == pytest.approx(30)
    assert "aaa" not in "".join(host.calls[4:])


def test_the_time_that_one_thread_waits_for_a_core_does_not_count(monkeypatch):
    found = Host(monkeypatch, waits=lambda name, _: 0.05 * (name == "b")).timed(threads=1)
    assert (found.speedup.estimate, found.p50_ms) == pytest.approx((2, 10))


def test_several_threads_are_timed_again_once_other_programs_have_ended(monkeypatch):
    host = Host(monkeypatch, waits=lambda name, call: 0.3 * (name == "b" and call < 30))
    found = host.timed(threads=2)
    assert (found.speedup.low, found.p95_ms) == pytest.approx((2, 10))


def test_a_host_that_stays_busy_is_timed_on_one_thread_and_that_is_not_stored(
    store, tmp_path, monkeypatch
):
    case, busy_cores = Classifier(tmp_path), [1]
    monkeypatch.setattr(turns, "_watch_cores", lambda _: lambda: busy_cores[0])
    monkeypatch.setattr(turns, "_PAUSE_S", 0)

    def timed(**keys):
        job = case.job(latency=QUICK | {"threads": 2}, **keys)
        found = measure(store, job, load(store, job), {"a": locate_model(store, str(case.other))})
        return found.setups[0].threads, found.was_busy

    assert timed() == (1, True)
    with pytest.raises(TransientFault, match="kept the cores busy"):
        timed(budget={"min_speedup": 1.5})
    busy_cores[0] = 0
    assert timed() == (2, False)


def test_programs_that_take_the_cores_are_noticed():
    spin = [sys.executable, "-c", "print(flush=True)\nfor _ in range(10**9): pass"]
    with ExitStack() as stack:
        for _ in range(min(core_count(), 4)):
            process = stack.enter_context(subprocess.Popen(spin, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            process.stdout.readline()
        lacking = turns._watch_cores(core_count())
        time.sleep(0.3)
        assert lacking() > turns._STRAY_CORES


def test_every_combination_is_timed_and_one_broken_model_spoils_nothing(
    store, tmp_path, monkeypatch
):
    monkeypatch.setattr(turns, "_STRAY_CORES", np.inf)
    case = Classifier(tmp_path)
    job = case.job(latency=QUICK | {"batch_sizes": [1, 16], "threads": [1, 2]})
    paths = {"a": case.other, "twin": case.other, "bad": linear(tmp_path / "c.onnx", np.eye(3))}
    files = {name: locate_model(store, str(path)) for name, path in paths.items()}
    timings = measure(store, job, load(store, job), files)
    settings = [(setup.shapes["x"], setup.threads) for setup in timings.setups]
    assert settings == [((1, 8), 1), ((1, 8), 2), ((16, 8), 1), ((16, 8), 2)]
    for setup in timings.setups:
        assert list(setup.errors) == ["bad"]
        assert setup.models["a"] == setup.models["twin"]
        assert 0 < setup.models["a"].p50_ms <= setup.models["a"].p95_ms


def test_a_fixed_batch_is_never_timed_under_another_name(store, tmp_path):
    job = Classifier(tmp_path, batch=1).job(latency={"batch_sizes": 4})
    with pytest.raises(BadInput, match="cannot take a batch of 4"):
        measure(store, job, load(store, job), {})


def test_the_profile_tells_integer_kernels_from_float_ones(tmp_path):
    text = """(float[b, 8] x) => (float[b, 8] y) {
        [round] q = QuantizeLinear(x, scale, zero) [product] p = MatMulInteger(q, w)
        [widen] f = Cast<to = 1>(p) [squash] y = Tanh(f) }"""
    weights = {"scale": 0.1, "zero": np.uint8(128), "w": np.eye(8, dtype=np.int8)}
    times = node_times(save(tmp_path / "a.onnx", text, **weights), {"x": np.ones((1, 8), "f4")})
    assert [kernel.name for kernel in times] == ["round", "product", "widen", "squash"]
    assert [kernel.name for kernel in times if kernel.integer] == ["product"]
    assert ms_by_node(times, {"layer": ["p"]}) == {"layer": times[1].ms}
