"""Traps whose output is a value, with a mean, a name or a unit that hides its error."""

import numpy as np
from onnx.helper import make_node

from tests.traps.judging import assert_error_is_small_beside_spread, publish
from tests.traps.models import raw_readings, save_graph, save_mlp


def output_with_a_large_mean(rng):
    nodes = [
        make_node("Conv", ["x", "w1"], ["a"], pads=[1] * 4),
        make_node("Relu", ["a"], ["b"]),
        make_node("Conv", ["b", "w2"], ["c"], pads=[1] * 4),
        make_node("Relu", ["c"], ["d"]),
        make_node("Conv", ["d", "w3", "b3"], ["pressure"]),
    ]
    weights = {
        "w1": rng.normal(size=(32, 3, 3, 3)) / 4,
        "w2": rng.normal(size=(32, 32, 3, 3)) / 12,
        "w3": rng.normal(size=(1, 32, 1, 1)) / 4,
        "b3": np.array([1013.0]),
    }
    save_graph(nodes, ["N", 3, 16, 16], "pressure", ["N", 1, 16, 16], weights)
    x, fresh = rng.normal(size=(2, 200, 3, 16, 16)).astype("f")
    publish(x)
    assert_error_is_small_beside_spread(fresh)


def regression_named_features(rng):
    draw, first = raw_readings(rng, 220)
    save_mlp("features", 16, 3, b3=np.array([1000.0, 0, 0]), **first)
    publish(draw(2000))
    assert_error_is_small_beside_spread(draw(2000))


def regression_named_like_a_cache(rng):
    draw, first = raw_readings(rng, 220)
    save_mlp("past_due", 16, 3, **first)
    publish(draw(2000))
    assert_error_is_small_beside_spread(draw(2000))


def output_in_huge_units(rng):
    draw, first = raw_readings(rng, 3000)
    save_mlp("carriers_per_cm3", 16, 1, last=["Mul", "unit"], unit=np.array(1e19), **first)
    publish(draw(200))
    assert_error_is_small_beside_spread(draw(2000))
