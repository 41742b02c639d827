"""Whatever a store already holds, a job gets the bytes that an empty one would give."""

import random

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import numpy_helper

import quantmill
from quantmill.graph.values import all_values
from quantmill.transforms.gemm import simplify_gemms

# The first two Gemms are irregular in the same way, so the tensors made for them compete for names.
MODEL = """
<ir_version: 8, opset_import: ["": 17]>
twins (float[batch, 256] x) => (float[batch, 8] y) {
    [first] a = Gemm <transA = 1, transB = 1> (w1, x)
    [second] b = Gemm <transA = 1, transB = 1> (w2, x)
    [join] c = Max(a, b)
    [third] d = Gemm <transA = 1, beta = 2.0> (c, w3, b3)
    [relu] e = Relu(d)
    [fourth] y = MatMul(e, w4)
}
"""
SHAPES = {"w1": (256, 512), "w2": (256, 512), "w3": (512, 64), "b3": (64,), "w4": (64, 8)}
PRESETS = ("weights-int8", "weights-int4", "dynamic", "static", "static-fast")


def twins(seed):
    rng, model = np.random.default_rng(seed), onnx.parser.parse_model(MODEL)
    for name, shape in SHAPES.items():
        weight = rng.normal(size=shape) / np.sqrt(shape[0])
        model.graph.initializer.append(numpy_helper.from_array(weight.astype("f"), name))
    return model


def quantized(folder, cache, model, data, recipe):
    """`model` and `data` are seeds. Every job has the same file names."""
    onnx.save(twins(model), folder / "float.onnx")
    np.savez(folder / "x.npz", x=np.random.default_rng(data).normal(size=(12, 256)).astype("f"))
    files = (folder / name for name in ("float.onnx", "x.npz", "out.onnx"))
    quantmill.quantize(*files, recipe, check=False, cache=folder / cache)
    return (folder / "out.onnx").read_bytes()


def neighbours(rng, preset):
    """Jobs that each differ from the plain one in one way, as a key that lacks a part needs."""
    changes = [
        {},
        {"base": rng.choice([other for other in PRESETS if other != preset])},
        {"exclude": [rng.choice(["third", "fourth"])]},
        {"exclude": ["first"]},
        {"layers": {rng.choice(["third", "fourth"]): "weights"}},
        {"overrides": {"w4": [{"rmin": -rng.uniform(1, 2), "rmax": 2}]}},
        rng.choice([{"per_channel": False}, {"bias_correction": False}, {"smoothing": False}]),
    ]
    jobs = [(0, 0, {"base": preset} | change) for change in changes]
    jobs += [(1, 0, {"base": preset}), (0, 1, {"base": preset})]
    return rng.sample(jobs, len(jobs))


@pytest.mark.parametrize("preset", ["weights-int8", "dynamic", "static"])
def test_other_recipes_data_and_models_leave_no_trace(tmp_path, preset):
    for index, job in enumerate(neighbours(random.Random(preset), preset)):
        is_same = quantized(tmp_path, "warm", *job) == quantized(tmp_path, f"cold{index}", *job)
        assert is_same, job


def test_an_invented_name_means_one_tensor_whatever_is_excluded():
    def tensors(excluded):
        model = ir.from_proto(onnx.shape_inference.infer_shapes(twins(0)))
        simplify_gemms(model, excluded)
        return {v.name: v.const_value.tobytes() for v in all_values(model) if v.const_value}

    assert tensors({"first"}).items() <= tensors(()).items()
