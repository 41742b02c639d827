import numpy as np
import onnx
import pytest
from onnxruntime.quantization.quant_utils import compute_scale_zp, get_qmin_qmax_for_qType

from quantmill.numerics.params import QuantParams, params_from_range
from quantmill.numerics.types import NumberType


@pytest.mark.parametrize("reduce_range", [False, True])
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("name", ["uint8", "int8", "uint16", "int16", "uint4", "int4"])
def test_a_range_means_what_it_means_to_onnxruntimes_quantizer(name, symmetric, reduce_range):
    type_ = NumberType(name)
    low, high = np.sort(np.random.default_rng(0).normal(size=(2, 40)).astype(np.float32), axis=0)
    ours = params_from_range(low, high, type_, symmetric=symmetric, reduce_range=reduce_range)
    limits = get_qmin_qmax_for_qType(type_.onnx_type, reduce_range, symmetric)
    assert type_.limits(symmetric=symmetric, reduce_range=reduce_range) == tuple(map(int, limits))
    theirs = [compute_scale_zp(a, b, *limits, symmetric) for a, b in zip(low, high, strict=True)]
    assert ours.zero_point.tolist() == [int(zero_point) for zero_point, _ in theirs]
    assert ours.scale.tolist() == [float(scale) for _, scale in theirs]


@pytest.mark.parametrize("type_", NumberType)
def test_any_range_gives_finite_positive_scales_and_an_exact_zero(type_):
    low, high = [0, 1e-44, np.nan, -np.inf, 2], [0, 1e-44, np.nan, np.inf, 3]
    params = params_from_range(low, high, type_, axis=0)
    assert np.all(np.isfinite(params.scale) & (params.scale > 0))
    assert params.zero_point.shape == params.scale.shape
    assert not params.dequantize(params.quantize(np.zeros(5))).any()


@pytest.mark.parametrize("type_", NumberType)
def test_types_agree_with_onnx(type_):
    assert onnx.helper.tensor_dtype_to_np_dtype(type_.onnx_type) == type_.dtype
    assert NumberType.of(type_.dtype) is NumberType.of(type_.onnx_type) is type_
    for opset in (13, 19, 21):
        schema = onnx.defs.get_schema("DequantizeLinear", opset)
        assert (f"tensor({type_})" in schema.inputs[0].types) == (opset >= type_.min_opset)


def test_a_bias_keeps_all_32_bits_and_clamps():
    params = QuantParams(NumberType.INT32, 0.5, 0)
    assert params.quantize([2**23 + 0.5, 1e30]).tolist() == [2**24 + 1, 2**31 - 1]


def test_parameters_compare_by_content():
    first, same, other = (params_from_range(-1, high, NumberType.UINT8) for high in (1, 1, 2))
    assert len({first, same, other}) == 2
