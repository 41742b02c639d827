"""Streaming statistics against numpy on all the values at once."""

import numpy as np
import pytest

from quantmill.calibration import collect
from quantmill.calibration.histogram import Histogram, observe, top_bits
from quantmill.calibration.ranges import estimate_range
from quantmill.errors import BadInput
from tests.engine.running import quantized
from tests.graphs import CASES, judge

VALUES = np.random.default_rng(0).standard_t(5, 400_000).astype(np.float32)


def estimate(method, seen=None, levels=256):
    seen = seen or observe(VALUES)
    return estimate_range(seen, method, levels=levels, symmetric=False, percentile=99.9)


def squared_error(low, high, levels):
    step = (high - low) / (levels - 1)
    first = np.rint(low / step)
    return np.mean((np.rint(VALUES / step).clip(first, first + levels - 1) * step - VALUES) ** 2)


def test_pieces_add_up_to_the_whole():
    histogram = Histogram()
    for piece in np.split(VALUES, 100):
        histogram.add(piece.min(), piece.max(), top_bits(piece), 1)
    assert estimate("minmax", histogram.result()) == (VALUES.min(), VALUES.max())
    np.testing.assert_array_equal(histogram.result().counts, observe(VALUES).counts)


def test_percentiles_are_within_a_bin_of_numpys():
    assert estimate("percentile") == pytest.approx(np.percentile(VALUES, [0.05, 99.95]), rel=0.01)


@pytest.mark.parametrize("levels", [16, 256])
def test_mse_finds_what_brute_force_finds(levels):
    best = min(squared_error(-bound, bound, levels) for bound in np.geomspace(2, 40, 40))
    assert squared_error(*estimate("mse", levels=levels), levels) < 1.05 * best


def test_entropy_clips_the_tails_and_keeps_the_bulk():
    low, high = estimate("entropy")
    assert VALUES.min() < low < np.percentile(VALUES, 0.1)
    assert VALUES.max() > high > np.percentile(VALUES, 99.9)


def test_one_pass_serves_every_range_method(tmp_path, monkeypatch):
    passes, real, case = [], collect.collect, CASES["plain_cnn"]()
    monkeypatch.setattr(collect, "collect", lambda *given: passes.append(1) or real(*given))
    for method in ("minmax", "percentile", "entropy", "mse"):
        judge(case, quantized(case, tmp_path, range=method).path)
    assert len(passes) == 1


def test_nan_that_reaches_the_output_names_its_sample(tmp_path):
    case = CASES["plain_mlp"]()
    case.feeds["x"][7] = np.nan
    with pytest.raises(BadInput, match=r"NaN on .*data\.npz"):
        quantized(case, tmp_path)
