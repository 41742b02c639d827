"""What a valid override does to the written model, in both formats."""

import numpy as np
import onnxruntime as ort
import pytest

from quantmill.errors import BadInput
from quantmill.graph.files import read_model
from quantmill.graph.parameters import quantized_tensors
from tests.engine.running import quantized
from tests.graphs import Builder, judge


def branching_case():
    b = Builder("branching")
    weight, bias = b.weight(8, 6, name="fc.weight"), b.weight(6, name="fc.bias")
    hidden = b.op("Gemm", b.input(8), weight, bias, out="hidden")
    b.output(b.op("MatMul", hidden, b.weight(6, 4), out="left"), [4])
    b.output(b.op("MatMul", hidden, b.weight(6, 4), out="right"), [4])
    return b.finish()


@pytest.fixture(params=["qoperator", "qdq"])
def overridden(request, tmp_path):
    def quantize(overrides, base="static", **settings):
        result = quantized(
            branching_case(), tmp_path, base, format=request.param, overrides=overrides, **settings
        )
        return result.path

    return quantize


def parameters(path):
    return {item.tensor.name: item for item in quantized_tensors(read_model(path))}


def test_plain_numbers_are_written_as_given_and_no_refinement_moves_the_weight(overridden):
    path = overridden(
        {
            "x": [{"scale": 0.01, "zero_point": 120}],
            "fc.weight": [{"quant_type": "uint8", "scale": 0.0125, "zero_point": 100}],
        }
    )
    judge(branching_case(), path, 25, True)
    x, weight = map(parameters(path).get, ["x_quantized", "fc.weight_quantized"])
    assert (x.scale, x.zero_point) == (np.float32(0.01), 120)
    assert (weight.scale, weight.zero_point) == (np.float32(0.0125), 100)
    floats = np.frombuffer(branching_case().model.graph.initializer[0].raw_data, np.float32)
    codes = np.rint(floats / np.float32(0.0125)) + 100
    assert weight.tensor.const_value.numpy().ravel().tolist() == codes.tolist()


def test_convert_reaches_only_its_receivers(overridden):
    coarse = {"quant_type": "int8", "scale": 100, "zero_point": 0, "recv_nodes": ["MatMul1"]}
    path = overridden({"hidden": [{"convert": coarse}]}, bias_correction=False)
    left, right = ort.InferenceSession(path).run(None, branching_case().feeds)
    assert not left.any()  # every value of hidden rounds to 0 in that form
    assert right.std() > 0.1


def test_an_empty_list_on_an_activation_gives_the_model_of_no_override(overridden):
    assert overridden({"hidden": []}).read_bytes() == overridden(None).read_bytes()


def test_one_scale_beside_an_axis_serves_every_channel(overridden):
    path = overridden({"fc.weight": [{"axis": 1, "scale": 0.0125, "zero_point": 0}]})
    judge(branching_case(), path, 25, True)
    weight = parameters(path)["fc.weight_quantized"]
    assert weight.scale.tolist() == [np.float32(0.0125)] * 6
    assert weight.zero_point.tolist() == [0] * 6


def test_a_weight_with_a_bias_may_be_scaled_along_its_reduction_axis(overridden):
    path = overridden({"fc.weight": [{"axis": 0}]})
    judge(branching_case(), path, 25, False)
    weight = parameters(path)["fc.weight_quantized"]
    assert (weight.scale.size, weight.axis) == (8, 0)


def test_a_bias_is_refused_rather_than_stored_in_8_bits(overridden):
    with pytest.raises(BadInput, match=r"fc\.bias: it is the bias of Gemm0, which is int32"):
        overridden({"fc.bias": [{"scale": 0.001, "zero_point": np.int32(0)}]})


def test_even_an_empty_range_gives_positive_scales_with_zero_points_to_match(overridden):
    nothing = {"rmin": 0, "rmax": 0}
    found = parameters(overridden({"hidden": [nothing], "fc.weight": [{"axis": 1, **nothing}]}))
    assert any(item.scale.size > 1 for item in found.values())
    for item in found.values():
        assert np.all(np.isfinite(item.scale) & (item.scale > 0))
        assert item.zero_point is None or item.zero_point.shape == item.scale.shape
