"""Every number type gives a model that onnxruntime runs, from a recipe and from an override."""

import numpy as np
import onnxruntime as ort
import pytest

from quantmill.graph.files import read_model
from quantmill.graph.parameters import quantized_tensors
from quantmill.numerics.types import NumberType
from tests.engine.running import quantized
from tests.graphs import Builder, judge

TYPES = [type_ for type_ in NumberType if type_ is not NumberType.INT32]


def layers_case():
    b = Builder("layers")
    maps = b.op("Conv", b.input(3, 4, 4), b.weight(4, 3, 3, 3, name="kernel"), b.weight(4))
    flat = b.op("Flatten", b.op("Relu", maps), out="flat")
    b.output(b.op("Gemm", flat, b.weight(16, 8, name="weight"), b.weight(8), out="y"), [8])
    return b.finish()


SETTINGS = {
    "activations": lambda name: {"activation_type": name},
    "weights": lambda name: {"weight_type": name},
    "both": lambda name: {"activation_type": name, "weight_type": name},
    "one activation": lambda name: {"overrides": {"flat": [{"quant_type": name}]}},
    "one weight": lambda name: {"overrides": {"kernel": [{"quant_type": name, "axis": 0}]}},
}


@pytest.mark.parametrize("form", ["qoperator", "qdq"])
@pytest.mark.parametrize("where", SETTINGS)
@pytest.mark.parametrize("type_", TYPES, ids=str)
def test_a_type_is_stored_runs_and_says_where_it_has_no_kernel(type_, where, form, tmp_path):
    result = quantized(layers_case(), tmp_path, format=form, **SETTINGS[where](str(type_)))
    is_coarse = type_.bits == 4 or type_.is_float8
    judge(layers_case(), result.path, 10 if is_coarse else 25, False)
    found = quantized_tensors(read_model(result.path))
    stored = {item.zero_point.dtype for item in found if item.zero_point is not None}
    assert type_.dtype in stored
    products = [result.notes[name] for name in ("Conv0", "Gemm3")]
    assert sum(not note.reason for note in products) == result.integer_products()
    if any("simulates" in note.reason for note in products):
        assert result.candidate.simulated


@pytest.mark.parametrize("saturate", [True, False])
def test_saturate_decides_what_a_float8_model_does_on_overflow(saturate, tmp_path):
    result = quantized(layers_case(), tmp_path, activation_type="float8e4m3fn", saturate=saturate)
    huge = {"x": layers_case().feeds["x"] * 1000}
    (y,) = ort.InferenceSession(result.path).run(None, huge)
    assert np.isfinite(y).all() == saturate
