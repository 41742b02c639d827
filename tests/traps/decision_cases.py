"""Traps in which decisions change while the mean error stays small."""

import numpy as np

from tests.traps.judging import assert_kept, publish, run_both, run_float
from tests.traps.models import raw_readings, save_mlp


def stating_the_default_budget(_):
    """One row in 200 is positive, so accuracy stays within 1% even if all of them are lost."""
    rng = np.random.default_rng(1)  # this trap is set for one draw
    draw, first = raw_readings(rng, 3000)
    x, fresh = draw(5000), draw(40000)
    w3 = rng.normal(size=(512, 1)) * 3 / 16
    save_mlp("y", 16, 1, w3=w3, **first)
    bias = -np.quantile(run_float(fresh), [0.995])
    save_mlp("probability", 16, 1, last=["Sigmoid"], w3=w3, b3=bias, **first)
    np.savez("x.npz", x=x, label=(run_float(x)[:, 0] > 0.5).astype(int))
    publish({"path": "x.npz", "label": "label"}, budget={"max_drop": 0.01})
    want, got = run_both(fresh)
    assert_kept((got > 0.5)[want > 0.5].mean(), "float's positives")


def rare_class(rng):
    """One row in 50 is of the second class."""
    draw, first = raw_readings(rng, 300)
    x, fresh = draw(5000), draw(40000)
    w3 = rng.normal(size=(512, 2)) * 3 / 16
    save_mlp("logits", 16, 2, w3=w3, **first)
    bias = np.array([0, -np.quantile(np.diff(run_float(fresh)), 0.98)])
    save_mlp("logits", 16, 2, w3=w3, b3=bias, **first)
    publish(x)
    want, got = run_both(fresh)
    assert_kept(got.argmax(1)[want.argmax(1) == 1].mean(), "float's positives")


def several_tags_at_once(rng):
    """The first tag always leads, so a softmax over the logits hides the other seven."""
    draw, first = raw_readings(rng, 300)
    x, fresh = draw(2000), draw(20000)
    w3 = rng.normal(size=(512, 8)) / 4
    save_mlp("logits", 16, 8, w3=w3, **first)
    bias = np.array([14] + [0] * 7) - np.quantile(run_float(fresh), 0.8, axis=0)
    save_mlp("logits", 16, 8, w3=w3, b3=bias, **first)
    publish(x)
    want, got = run_both(fresh)
    assert_kept(((want > 0) == (got > 0)).all(1).mean(), "rows' tags")


def embeddings_with_a_common_mean(rng):
    """The mean keeps every cosine near 1, whatever happens to the neighbours."""
    draw, first = raw_readings(rng, 300)
    save_mlp("embedding", 16, 64, b3=rng.normal(size=64) * 4, **first)
    publish(draw(1000))
    want, got = map(_nearest_neighbours, run_both(draw(1000)))
    assert_kept((want == got).mean(), "nearest neighbours", 0.8)


def _nearest_neighbours(embeddings):
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    return (unit @ unit.T - 2 * np.eye(len(unit))).argmax(1)
