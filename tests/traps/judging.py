"""Publish a trap's model, and measure the file in stock onnxruntime."""

import numpy as np
import onnxruntime

import quantmill
from tests.traps.models import FLOAT

PUBLISHED = "out.onnx"


def publish(data, **settings):
    if isinstance(data, np.ndarray):
        data = {"x": data}
    quantmill.quantize(FLOAT, data, PUBLISHED, cache="cache", **settings)


def run(path, x):
    """The output for all of `x` as one batch."""
    return onnxruntime.InferenceSession(path).run(None, {"x": x})[0]


def run_float(x):
    return run(FLOAT, x)


def run_both(x):
    return run(FLOAT, x).astype(float), run(PUBLISHED, x).astype(float)


def assert_error_is_small_beside_spread(x):
    """Compare each column's error with how much that column varies between samples."""
    want, got = (y.reshape(-1, y.shape[1]) for y in run_both(x))
    ratio = np.max(np.sqrt(((want - got) ** 2).mean(0)) / want.std(0))
    assert ratio <= 0.15, f"error is {ratio:.2f} of the output's spread"


def assert_kept(share, what, least=0.9):
    assert share >= least, f"{share:.0%} of {what} kept"
