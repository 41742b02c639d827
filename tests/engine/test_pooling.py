"""The three pooling rewrites, and the attributes that onnxruntime's kernels get wrong."""

import numpy as np
import pytest
from onnx import helper

from tests.engine.running import FORMATS, quantized
from tests.graphs import CASES, Builder, judge

WINDOW = {"kernel_shape": [2, 2], "strides": [2, 2]}


def pooled(op_type, side, *, after_conv=True, opset=17, **attributes):
    b = Builder("pooled")
    x = b.input(4, 8, 8)
    x = b.conv(x, 4, 4, out="maps") if after_conv else x
    b.output(b.conv(b.op(op_type, x, out="pool", **attributes), 4, 4), [4, side, side])
    return b.finish(opset)


def attributes_of(node):
    return {a.name: helper.get_attribute_value(a) for a in node.attribute}


@pytest.mark.parametrize(
    ("op_type", "side", "given", "added"),
    [("GlobalAveragePool", 1, {}, {"channels_last": 0}), ("AveragePool", 4, WINDOW, {})],
)
def test_an_average_becomes_a_kernel_with_its_own_range(tmp_path, op_type, side, given, added):
    case = pooled(op_type, side, **given)
    result = quantized(case, tmp_path)
    judge(case, result.path, 25)
    (node,) = result.nodes(f"QLinear{op_type}")
    assert (node.name, node.domain) == (f"{op_type}1_quant", "com.microsoft")
    assert (node.input[0], list(node.output)) == ("maps_quantized", ["pool_quantized"])
    assert attributes_of(node) == given | added
    _, before, _, after, _ = map(result.constants().get, node.input)
    assert after < before
    assert ("com.microsoft", 1) in [(o.domain, o.version) for o in result.model.opset_import]


def test_max_pool_is_rewired_to_integers_and_keeps_their_parameters(tmp_path):
    result = quantized(pooled("MaxPool", 4, **WINDOW), tmp_path)
    (node,), (first, second) = result.nodes("MaxPool"), result.nodes("QLinearConv")
    assert (node.name, node.domain, attributes_of(node)) == ("MaxPool1", "", WINDOW)
    assert (list(node.input), list(node.output)) == (["maps_quantized"], ["pool_quantized"])
    constants = result.constants()
    assert [constants[n] for n in first.input[6:8]] == [constants[n] for n in second.input[1:3]]


@pytest.mark.parametrize(
    ("op_type", "side", "given", "force", "first"),
    [
        ("GlobalAveragePool", 1, {}, False, "GlobalAveragePool"),
        ("GlobalMaxPool", 1, {}, True, "GlobalMaxPool"),
        ("AveragePool", 4, WINDOW, False, "QuantizeLinear"),
        ("MaxPool", 4, WINDOW, False, "MaxPool"),
        ("MaxPool", 4, WINDOW, True, "QuantizeLinear"),
    ],
)
def test_which_pools_start_an_integer_region(tmp_path, op_type, side, given, force, first):
    case = pooled(op_type, side, after_conv=False, **given)
    result = quantized(case, tmp_path, force=force)
    judge(case, result.path)
    assert result.model.graph.node[0].op_type == first


def test_a_nameless_pool_stays_nameless(tmp_path):
    case = pooled("AveragePool", 4, **WINDOW)
    case.model.graph.node[1].name = ""
    assert quantized(case, tmp_path).nodes("QLinearAveragePool")[0].name == ""


OVERHANG = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("side", "attributes", "kernel"),
    [
        (4, WINDOW | {"dilations": [1, 1]}, "QLinearAveragePool"),
        (3, WINDOW | {"dilations": [2, 2]}, "AveragePool"),
        (4, OVERHANG, "QLinearAveragePool"),
        (5, OVERHANG | {"pads": [1] * 4}, "AveragePool"),
    ],
)
def test_attributes_that_break_the_kernel(tmp_path, form, side, attributes, kernel):
    case = pooled("AveragePool", side, opset=19, **attributes)
    result = quantized(case, tmp_path, format=form)
    judge(case, result.path, 30)
    assert result.kernels()[kernel] == 1


@pytest.mark.parametrize("form", FORMATS)
def test_indices_of_a_max_pool_do_not_move(tmp_path, form):
    case = CASES["maxpool_indices"]()
    result = quantized(case, tmp_path, format=form)
    judge(case, result.path)  # compares the indices exactly
    (note,) = (note for note in result.notes.values() if note.op_type == "MaxPool")
    assert "indices" in note.reason


def test_a_full_size_average_is_calibrated_on_its_own_in_qdq(tmp_path):
    result = quantized(pooled("AveragePool", 1, kernel_shape=[8, 8]), tmp_path, format="qdq")
    constants = result.constants()
    assert constants["pool_scale"] < np.float32(0.5) * constants["maps_scale"]
