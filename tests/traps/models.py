"""Build the traps' float models and their inputs."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.helper import make_node

FLOAT = "float.onnx"


def save_graph(nodes, input_shape, output, output_shape, weights):
    """Save a float model with the one input `x`."""
    stored = [
        numpy_helper.from_array(array if array.dtype.kind == "i" else array.astype("f"), name)
        for name, array in weights.items()
    ]
    graph = helper.make_graph(
        nodes,
        "trap",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, output_shape)],
        stored,
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), FLOAT)


def save_mlp(output, inputs, outputs, last=None, width=512, **given):
    """Save three layers with ReLUs between them, whose weights are fixed unless `given`.

    `last` is one more operator, followed by the names of its further inputs.
    """
    rng = np.random.default_rng(1)
    weights = {
        "w1": rng.normal(size=(inputs, width)) / inputs**0.5,
        "b1": np.zeros(width),
        "w2": rng.normal(size=(width, width)) * (2 / width) ** 0.5,
        "b2": np.zeros(width),
        "w3": rng.normal(size=(width, outputs)) * (2 / width) ** 0.5,
        "b3": np.zeros(outputs),
    }
    nodes = [
        make_node("Gemm", ["x", "w1", "b1"], ["a"]),
        make_node("Relu", ["a"], ["b"]),
        make_node("Gemm", ["b", "w2", "b2"], ["c"]),
        make_node("Relu", ["c"], ["d"]),
        make_node("Gemm", ["d", "w3", "b3"], ["e" if last else output]),
    ]
    if last:
        operator, *operands = last
        nodes.append(make_node(operator, ["e", *operands], [output]))
    save_graph(nodes, ["N", inputs], output, ["N", outputs], weights | given)


def raw_readings(rng, offset):
    """Return a function that draws rows, and a first layer with their scaler folded in.

    Half of the 16 features are raw readings, such as 300 ± 1 kelvin.
    """
    mean = np.array([offset] * 8 + [0] * 8)
    w1 = rng.normal(size=(16, 512)) / 4

    def draw(count):
        return (rng.normal(size=(count, 16)) + mean).astype("f")

    return draw, {"w1": w1, "b1": -mean @ w1}
