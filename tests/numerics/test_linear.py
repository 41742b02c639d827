import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from quantmill.numerics.linear import broadcast_along, dequantize_linear, quantize_linear
from quantmill.numerics.types import NumberType
from tests.graphs.judging import session_of

TYPES = [type_ for type_ in NumberType if type_ != "int32"]
INTEGERS = [type_ for type_ in TYPES if not type_.is_float8]
ONE = np.float32(1)


def assert_same_bits(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(*(np.signbit(a[~np.isnan(a)]) for a in (got, expected)))


def onnx_node_tests():
    from onnx.backend.test.case import node
    from onnx.backend.test.case.node import dequantizelinear, quantizelinear  # noqa: F401

    # Importing those two modules collects their cases; collect_testcases imports all 200.
    ours = {type_.onnx_type for type_ in TYPES}
    for case in node._NodeTestCases:
        graph = case.model.graph
        codes = {"QuantizeLinear": graph.output, "DequantizeLinear": graph.input}
        side = codes.get(graph.node[0].op_type) if len(graph.node) == 1 else None
        if side and side[0].type.tensor_type.elem_type in ours:
            yield case


def test_onnxs_own_node_tests_pass_bit_for_bit():
    cases = list(onnx_node_tests())
    assert len(cases) >= 20
    for case in cases:
        (node,) = case.model.graph.node
        inputs, (expected,) = (
            [numpy_helper.to_array(t) if isinstance(t, onnx.TensorProto) else t for t in side]
            for side in case.data_sets[0]
        )
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        function = quantize_linear if node.op_type == "QuantizeLinear" else dequantize_linear
        assert_same_bits(function(*inputs, **attributes), expected)


def in_onnxruntime(x, scale, zero_point, saturate, **layout):
    """The codes as floats, and the dequantized values."""
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "s", "z"], ["q"], saturate=saturate, **layout),
        helper.make_node("Cast", ["q"], ["codes"], to=1),
        helper.make_node("DequantizeLinear", ["q", "s", "z"], ["y"], **layout),
    ]
    infos = [helper.make_tensor_value_info(name, 1, None) for name in ("x", "codes", "y")]
    constants = [numpy_helper.from_array(scale, "s"), numpy_helper.from_array(zero_point, "z")]
    graph = helper.make_graph(nodes, "g", infos[:1], infos[1:], constants)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    return session_of(model, optimize=False).run(None, {"x": x})


# Just past these types' ends, onnxruntime 1.32 departs from the standard when it does not saturate.
RUNTIME_SLIPS = {"float8e4m3fn": (480, 496), "float8e5m2": (61440, 65536)}
LAYOUTS = {
    "tensor": ((), {}),
    "axis": ((37,), {"axis": -2}),
    "blocks": ((6, 5, 20), {"axis": 1, "block_size": 8}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("saturate", [True, False])
@pytest.mark.parametrize("type_", TYPES)
def test_results_equal_onnxruntimes(type_, saturate, layout):
    rng, (shape, attributes) = np.random.default_rng(0), LAYOUTS[layout]
    scale = np.asarray(rng.choice([0.25, 0.1, 0.37], shape), np.float32)
    zero_point = rng.integers(type_.min, type_.max, shape) * (not type_.is_float8)
    zero_point = np.asarray(zero_point).astype(type_.dtype)
    x = rng.normal(size=(6, 37, 20)) * type_.max * 10.0 ** rng.uniform(-6, 0, (6, 37, 20))
    x[0] = rng.integers(-40, 40, (37, 20)) / 8  # ties
    x[1, 0, :4] = np.inf, -np.inf, -0.0, 0.0
    x = x.astype(np.float32)
    if not saturate and type_ in RUNTIME_SLIPS:
        low, high = RUNTIME_SLIPS[type_]
        steps = np.abs(x / broadcast_along(scale, x.shape, **{"axis": 0, **attributes}))
        x[(low <= steps) & (steps < high)] = 0
    codes, restored = in_onnxruntime(x, scale, zero_point, int(saturate), **attributes)
    q = quantize_linear(x, scale, zero_point, saturate=saturate, **attributes)
    assert q.dtype == type_.dtype
    assert_same_bits(q.astype(np.float32), codes)
    assert_same_bits(dequantize_linear(q, scale, zero_point, **attributes), restored)


def test_ties_go_to_even_before_the_zero_point_is_added():
    assert quantize_linear([0.5, 1.5, 2.5], ONE, np.uint8(3)).tolist() == [3, 5, 5]


@pytest.mark.parametrize("type_", INTEGERS)
def test_huge_values_clamp_to_their_own_end_and_nan_to_the_minimum(type_):
    zero_point = np.array(-3 if type_.signed else 3).astype(type_.dtype)
    q = quantize_linear([np.inf, 3e9, -np.inf, -3e9, np.nan], ONE, zero_point, saturate=False)
    assert q.astype(int).tolist() == [type_.max] * 2 + [type_.min] * 3


@pytest.mark.parametrize(
    ("name", "largest", "overflow", "negative_zero"),
    [
        ("float8e4m3fn", 448, np.nan, True),
        ("float8e4m3fnuz", 240, np.nan, False),
        ("float8e5m2", 57344, np.inf, True),
        ("float8e5m2fnuz", 57344, np.nan, False),
    ],
)
def test_float8_overflow_and_zero(name, largest, overflow, negative_zero):
    x = [1e6, -np.inf, np.nan, -0.0]
    for saturate, end in [(True, largest), (False, overflow)]:
        q = quantize_linear(x, ONE, output_dtype=name, saturate=saturate).astype(np.float32)
        np.testing.assert_array_equal(q, [end, -end, np.nan, 0])
        assert np.signbit(q[3]) == negative_zero


def test_float8_overflow_is_judged_after_rounding():
    q = quantize_linear([460, 470], ONE, output_dtype="float8e4m3fn", saturate=False)
    np.testing.assert_array_equal(q.astype(np.float32), [448, np.nan])


@pytest.mark.parametrize("name", RUNTIME_SLIPS)
def test_where_onnxruntime_slips_the_reference_evaluator_decides(name):
    x = np.linspace(*RUNTIME_SLIPS[name], 9, dtype=np.float32)
    zero_point = np.zeros((), NumberType(name).dtype)
    node = helper.make_node("QuantizeLinear", ["x", "s", "z"], ["q"], saturate=0)
    (expected,) = ReferenceEvaluator(node).run(None, {"x": x, "s": np.array(ONE), "z": zero_point})
    assert_same_bits(quantize_linear(x, ONE, zero_point, saturate=False), expected)


def test_the_default_is_uint8_and_one_scale_covers_the_tensor():
    q = quantize_linear([-1, 2, 999], [2.0])
    assert (q.dtype, q.tolist()) == (np.uint8, [0, 1, 255])


@pytest.mark.parametrize(
    ("scale", "zero_point", "options", "message"),
    [
        *((scale, None, {}, "finite and positive") for scale in (0, -1, np.nan, np.inf)),
        ([1, 1, 1], np.uint8(0), {}, "zero point has shape"),
        (1, np.ones((), NumberType.FLOAT8E5M2.dtype), {}, "must be 0"),
        (1, np.int8(0), {"output_dtype": "uint8"}, "zero point is int8"),
        (1, np.int32(0), {}, "cannot produce int32"),
        (1, np.float32(0), {}, "not a quantized type"),
        (1, 300, {}, "not a value of uint8"),
        ([1, 1], None, {}, "do not fit axis 1"),
        (np.ones((2, 3)), None, {}, "do not fit axis 1"),
        (np.ones((2, 1)), None, {"block_size": 2}, r"expected \(2, 2\)"),
        ([1, 1, 1], None, {"axis": 2}, "out of bounds"),
    ],
)
def test_bad_parameters_are_refused(scale, zero_point, options, message):
    with pytest.raises(ValueError, match=message):
        quantize_linear(np.ones((2, 3)), scale, zero_point, **options)
