"""Traps in which the data, or the way that it is fed, misleads the check."""

import json
from pathlib import Path

import numpy as np
from onnx.helper import make_node

from tests.traps.judging import assert_error_is_small_beside_spread, publish, run_both
from tests.traps.models import save_graph, save_mlp


def a_few_large_rows(rng):
    """Three rows in 1,000 have one large feature, which a clipped range would lose."""

    def draw(count):
        x = rng.normal(size=(count, 16))
        large = rng.random(count) < 0.003
        x[large, 0] = rng.uniform(15, 25, large.sum())
        return x.astype("f"), large

    x, _ = draw(3000)
    save_mlp("logits", 16, 10)
    publish(x)
    fresh, large = draw(40000)
    want, got = run_both(fresh[large])
    error = np.linalg.norm(want - got) / np.linalg.norm(want)
    assert error <= 0.2, f"error on the large rows is {error:.0%}"


def served_in_batches(rng):
    """A spike in one row sets the dynamic scale of every row in its batch."""

    def draw(count):
        x = rng.normal(size=(count, 20, 32))
        x[rng.random(count) < 0.03, 3, 0] = 200
        return x.astype("f")

    nodes = [
        make_node("Transpose", ["x"], ["t"], perm=[1, 0, 2]),
        make_node("LSTM", ["t", "W", "R"], ["", "h"], hidden_size=128),
        make_node("Squeeze", ["h", "axis"], ["s"]),
        make_node("MatMul", ["s", "w"], ["y"]),
    ]
    weights = {
        "W": rng.normal(size=(1, 512, 32)) / 6,
        "R": rng.normal(size=(1, 512, 128)) / 12,
        "axis": np.array([0]),
        "w": rng.normal(size=(128, 1)) / 3,
    }
    save_graph(nodes, ["N", 20, 32], "y", ["N", 1], weights)
    publish(draw(600))
    assert_error_is_small_beside_spread(draw(256))


def repeated_rows(rng):
    """Each of 20 rows comes 20 times, so rows held out by position were calibrated on too."""
    save_mlp("y", 256, 4, width=256)
    publish(np.repeat(rng.normal(size=(20, 256)).astype("f"), 20, 0), objective="size")
    assert_error_is_small_beside_spread(rng.normal(size=(2000, 256)).astype("f"))


def features_in_another_order(rng):
    """The file's keys are sorted, and the model's features are not."""
    names, scale = ["area", "rooms", "age"], np.array([100, 1, 10.0])
    save_mlp("price", 3, 1, w1=rng.normal(size=(3, 512)) / scale[:, None])
    x, fresh = (rng.normal(size=(2, 500, 3)) * scale).astype("f")
    records = [dict(zip(names, row, strict=True)) for row in x.tolist()]
    Path("x.jsonl").write_text("".join(json.dumps(row, sort_keys=True) + "\n" for row in records))
    publish("x.jsonl")
    assert_error_is_small_beside_spread(fresh)
