"""x86 without VNNI adds two adjacent u8 x s8 products in 16 bits. No default model may overflow."""

import numpy as np
import pytest
from onnx import helper

from tests.engine.running import quantized
from tests.graphs import Builder, Case, judge, outputs_of

WEIGHT_INPUT = {"QLinearConv": 3, "QGemm": 3, "QLinearMatMul": 3, "MatMulIntegerToFloat": 1}


def same_sign_layers():
    """Large positive weights, which inputs of 255 turn into the largest sums."""
    b = Builder("same_sign")
    x = b.feed("x", b.rng.uniform(0, 1, (64, 6, 5, 5)))

    def heavy(*shape):
        return b.const(b.rng.uniform(0.8, 1, shape) * b.rng.choice([1, 1, 1, -1], shape))

    b.output(b.op("Conv", x, heavy(8, 6, 3, 3)), [8, 3, 3])
    b.output(b.op("Conv", x, heavy(4, 3, 3, 3), group=2), [4, 3, 3])
    flat = b.op("Flatten", x)
    b.output(b.op("Gemm", flat, heavy(16, 150), transB=1), [16])
    b.output(b.op("MatMul", x, heavy(5, 16)), [6, 5, 16])
    return b.finish()


def largest_pair_sums(result):
    constants = result.constants()
    for node in result.model.graph.node:
        if node.op_type in WEIGHT_INPUT:
            codes = constants[node.input[WEIGHT_INPUT[node.op_type]]].astype(int)
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            if node.op_type == "QLinearConv":
                rows = np.moveaxis(codes, 1, -1).reshape(len(codes), -1)
            else:
                rows = codes if attributes.get("transB") else codes.T
            yield np.abs(rows[:, :-1:2] + rows[:, 1::2]).max()


@pytest.mark.parametrize(
    "recipe",
    [
        {"base": "static-fast"},
        {"base": "static-fast", "per_channel": False},
        {"base": "static"},
        {"base": "dynamic"},
        {"base": "dynamic", "per_token": "always"},
    ],
)
def test_no_pair_of_weights_can_overflow(tmp_path, recipe):
    sums = list(largest_pair_sums(quantized(same_sign_layers(), tmp_path, **recipe)))
    assert len(sums) == (2 if recipe["base"] == "dynamic" else 4)
    assert 100 < max(sums) <= 128


@pytest.mark.parametrize("base", ["static-fast", "static"])
def test_the_kernels_are_right_on_the_largest_inputs(tmp_path, base):
    case = same_sign_layers()
    case.feeds["x"][0] = 1
    result = quantized(case, tmp_path, base, range="minmax")
    judge(Case(case.model, {"x": case.feeds["x"][:1]}, 30, True), result.path)
    assert np.max(outputs_of(case.model, case.samples()[:1])[0]) > 20


@pytest.mark.parametrize("target", ["vnni", "arm"])
def test_another_target_uses_all_8_bits_and_names_its_cpus(tmp_path, target):
    result = quantized(same_sign_layers(), tmp_path, target=target)
    assert min(largest_pair_sums(result)) > 200
    assert "VNNI" in result.about["required_cpu"] == result.candidate.required_cpu
    assert quantized(same_sign_layers(), tmp_path).about["required_cpu"] == "any"
