"""Timing, on a clock that the test winds."""

import numpy as np
import pytest

from quantmill.config.latency import LatencyConfig
from quantmill.errors import BadInput
from quantmill.evaluation import latency
from quantmill.evaluation.profile import ms_by_node, node_times
from quantmill.graph.sources import locate_model
from quantmill.steps.load import load
from quantmill.steps.measure import measure
from tests.evaluation.models import QUICK, Classifier, linear, save


def test_turns_cancel_a_host_that_slows_down(monkeypatch):
    now, calls = [0.0], []

    def model(name, cost):
        def run():
            calls.append(name)
            first_use = 50 if calls.count(name) == 1 else 1
            now[0] += cost * first_use * (1 if len(calls) < 20 else 3)

        return run

    monkeypatch.setattr(latency.time, "perf_counter", lambda: now[0])
    slow, fast = latency._take_turns([model("a", 0.02), model("b", 0.01)], LatencyConfig())
    found = latency._latency(fast, slow)
    assert (found.speedup.low, found.speedup.high) == pytest.approx((2, 2))
    assert found.p95_ms == pytest.approx(30)
    assert "aaa" not in "".join(calls[4:])


def test_every_combination_is_timed_and_one_broken_model_spoils_nothing(store, tmp_path):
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
