"""Small, valid float models that quantizers tend to get wrong. `judge` scores a result."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.graphs.builder import INT64, SAMPLES, Builder, Case, case


def _small_cnn(b: Builder) -> None:
    x = b.op("Relu", b.conv(b.input(3, 8, 8), 3, 8))
    x = b.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = b.op("GlobalAveragePool", b.op("Relu", b.conv(x, 8, 8)))
    b.output(b.dense(b.op("Flatten", x), 8, 6, "y"), [6])


def _small_mlp(b: Builder) -> None:
    hidden = b.op("Relu", b.dense(b.input(16), 16, 16))
    b.output(b.dense(hidden, 16, 8, "y"), [8])


# Controls


@case
def plain_cnn(b: Builder) -> Case:
    """Nothing unusual: a failure here is not specific to any hard case."""
    _small_cnn(b)
    return b.finish()


@case
def plain_mlp(b: Builder) -> Case:
    """Nothing unusual: two linear layers with a Relu between them."""
    _small_mlp(b)
    return b.finish()


# Where weights live and who shares them


@case
def constant_node_weights(b: Builder) -> Case:
    """Weights and bias are Constant nodes rather than initializers."""
    weight, bias, head = (
        b.op("Constant", value=numpy_helper.from_array(b.random(*shape)))
        for shape in [(4, 3, 3, 3), (4,), (64, 8)]
    )
    x = b.op("Flatten", b.op("Conv", b.input(3, 6, 6), weight, bias))
    b.output(b.op("MatMul", x, head, out="y"), [8])
    return b.finish()


@case
def tied_embedding(b: Builder) -> Case:
    """One table is gathered from and, through a Transpose, used as the output layer."""
    table = b.weight(40, 16)
    ids = b.feed("ids", b.rng.integers(0, 40, (SAMPLES, 5), dtype=np.int64))
    hidden = b.op("MatMul", b.op("Gather", table, ids), b.weight(16, 16))
    b.output(b.op("MatMul", hidden, b.op("Transpose", table), out="y"), [5, 40])
    return b.finish()


@case
def shared_bias(b: Builder) -> Case:
    """Two Convs share a bias but need int32 bias scales that are 30 times apart."""
    bias = b.const([2.0, -3.0, 1.0, 4.0])
    for name, gain in [("small", 1.0), ("large", 30.0)]:
        x = b.feed(name, b.rng.uniform(-gain, gain, (SAMPLES, 3, 6, 6)))
        y = b.op("Conv", x, b.weight(4, 3, 3, 3), bias, out=f"y_{name}")
        b.output(y, [4, 4, 4])
    return b.finish()


@case
def initializers_as_inputs(b: Builder) -> Case:
    """Every weight is also listed as a graph input, as older exporters do."""
    _small_mlp(b)
    b.inputs += [
        helper.make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims))
        for tensor in b.initializers
    ]
    return b.finish()


# Names and metadata


@case
def unnamed_nodes(b: Builder) -> Case:
    """No node has a name, so names cannot serve as keys."""
    _small_cnn(b)
    for node in b.nodes:
        node.name = ""
    return b.finish()


@case
def duplicate_node_names(b: Builder) -> Case:
    """Node names repeat across scopes and match names a quantizer would generate."""
    # ONNX Runtime refuses repeats within one graph even in float, so there are none.
    _small_mlp(b)
    for node, name in zip(b.nodes, ["fc", "x_QuantizeLinear", "fc_quant"], strict=True):
        node.name = name
    branches: dict[str, Any] = {}
    for key in ("then_branch", "else_branch"):
        sub = Builder(b.name, f"{key}_")
        sub.batch = 1
        sub.output(sub.op("Neg", sub.weight(1, 8)), [8])
        sub.nodes[0].name = "fc"
        branches[key] = sub.graph()
    offset = b.op("If", b.const(np.True_), **branches)
    b.output(b.op("Add", "y", offset, out="shifted"), [8])
    b.nodes[-1].name = "y_DequantizeLinear"
    return b.finish()


@case
def metadata_props(b: Builder) -> Case:
    """Labels and other metadata that applications read back from the model."""
    _small_mlp(b)
    result = b.finish()
    labels = json.dumps(["cat", "caf\u00e9", "\u732b"], ensure_ascii=False)
    helper.set_model_props(result.model, {"labels": labels, "stride": "32", "note": ""})
    result.model.doc_string = "A classifier with metadata."
    result.model.model_version = 7
    return result


# Awkward numbers


@case
def dead_channels(b: Builder) -> Case:
    """Pruned output channels are all zero, and some of them still carry a bias."""
    weight, bias = b.random(8, 3, 3, 3), b.random(8)
    weight[[1, 4, 6]] = 0
    bias[[1, 4, 6]] = [0, 0.4, -1.45]
    x = b.input(3, 6, 6)
    b.output(b.op("Conv", x, b.const(weight), b.const(bias), out="y"), [8, 4, 4])
    return b.finish()


@case
def tiny_weights_big_bias(b: Builder) -> Case:
    """The bias overflows int32 at input scale times weight scale."""
    weight = b.const(b.random(4, 3, 3, 3) * 1e-7)
    bias = b.const([5.0, -4.0, 3.0, -6.0])
    b.output(b.op("Conv", b.input(3, 6, 6), weight, bias, out="y"), [4, 4, 4])
    return b.finish()


@case
def zero_range_activation(b: Builder) -> Case:
    """A recurrent state is zero in every sample, and its layer has a small bias."""
    state = b.feed("state", np.zeros((SAMPLES, 8)))
    carried = b.op("Gemm", state, b.weight(8, 8), b.const(b.random(8) * 0.004))
    fresh = b.op("MatMul", b.input(16), b.const(b.random(16, 8) * 0.002))
    b.output(b.op("Add", carried, fresh, out="y"), [8])
    return b.finish()


@case
def same_sign_weights(b: Builder) -> Case:
    """Pairs of u8 x s8 products overflow int16 on x86 CPUs that lack VNNI."""
    x = b.feed("x", b.rng.uniform(0.6, 1, (SAMPLES, 64)))
    weight = b.const(b.rng.uniform(0.8, 1, (64, 16)))
    b.output(b.op("MatMul", x, weight, out="y"), [16])
    return b.finish()


@case
def concat_mixed_ranges(b: Builder) -> Case:
    """A detector head joins pixel boxes with scores; one scale erases the scores."""
    x = b.input(16)
    boxes = b.op("Mul", b.op("Sigmoid", b.dense(x, 16, 4)), b.const(640.0))
    scores = b.op("Sigmoid", b.dense(x, 16, 6))
    joined = b.op("Concat", boxes, scores, axis=1)
    for name, start, end in [("boxes", 0, 4), ("scores", 4, 10)]:
        bounds = b.ints([start]), b.ints([end]), b.ints([1])
        b.output(b.op("Slice", joined, *bounds, out=name), [end - start])
    return b.finish()


def _attention(b: Builder, apply_mask: Callable[[str], str]) -> Case:
    x = b.input(6, 16)
    query, key, value = (b.op("MatMul", x, b.weight(16, 16)) for _ in range(3))
    scores = b.op("MatMul", query, b.op("Transpose", key, perm=[0, 2, 1]))
    scores = apply_mask(b.op("Mul", scores, b.const(0.75)))
    b.output(b.op("MatMul", b.op("Softmax", scores, axis=-1), value, out="y"), [6, 16])
    return b.finish()


@case
def mask_neg_inf(b: Builder) -> Case:
    """A causal mask writes -inf into the attention scores."""
    keep = b.const(np.tril(np.ones((6, 6), bool)))
    return _attention(b, lambda scores: b.op("Where", keep, scores, b.const(-np.inf)))


# Nested graphs


@case
def if_subgraph(b: Builder) -> Case:
    """Both branches read an outer activation and an outer weight."""
    x, shared = b.input(16), b.weight(16, 16)
    hidden = b.op("MatMul", x, shared)
    branches: dict[str, Any] = {}
    for key in ("then_branch", "else_branch"):
        sub = Builder(b.name, f"{key}_")
        sub.output(sub.dense(sub.op("MatMul", hidden, shared), 16, 8), [8])
        branches[key] = sub.graph()
    # The condition has its own input so that rounding cannot flip the branch.
    flag = b.feed("flag", np.arange(SAMPLES, dtype=np.int64) % 2)
    cond = b.op("Cast", b.op("ReduceMax", flag, keepdims=0), to=TensorProto.BOOL)
    b.output(b.op("If", cond, out="y", **branches), [8])
    return b.finish()


@case
def local_function(b: Builder) -> Case:
    """All arithmetic is in one local function, called with different ranges."""
    body = [
        helper.make_node("MatMul", ["data", "weight"], ["product"]),
        helper.make_node("Relu", ["product"], ["result"]),
    ]
    opsets = [helper.make_opsetid("", 17)]
    b.functions.append(
        helper.make_function("local", "Layer", ["data", "weight"], ["result"], body, opsets)
    )
    x = b.op("Layer", b.input(16), b.weight(16, 16), domain="local")
    weight = b.const(b.random(16, 8) * 50)
    b.output(b.op("Layer", x, weight, out="y", domain="local"), [8])
    return b.finish()


# Precisions and opsets


@case
def fp16_model(b: Builder) -> Case:
    """Everything is float16, at an opset whose QuantizeLinear does not take it."""
    b.dtype = np.float16
    _small_mlp(b)
    return b.finish(opset=17)


@case
def opset_9(b: Builder) -> Case:
    """The opset predates QuantizeLinear, and Clip takes its bounds as attributes."""
    x = b.op("Clip", b.conv(b.input(3, 6, 6), 3, 4), min=0.0, max=6.0)
    x = b.op("Pad", x, pads=[0, 0, 1, 1, 0, 0, 1, 1])
    b.output(b.conv(x, 4, 4, "y"), [4, 8, 8])
    return b.finish(opset=9)


@case
def opset_23(b: Builder) -> Case:
    """A recent opset, with Gelu, RMSNormalization and reduction axes as an input."""
    x = b.op("RMSNormalization", b.input(4, 16), b.const(np.ones(16)))
    x = b.op("Gelu", b.op("MatMul", x, b.weight(16, 16)))
    x = b.op("ReduceMean", x, b.ints([1]), keepdims=0)
    b.output(b.dense(x, 16, 8, "y"), [8])
    return b.finish(opset=23)


@case
def already_quantized(b: Builder) -> Case:
    """The first layer is already in QDQ form and must not be quantized again."""
    scale, zero = b.const(1 / 127, "x_scale"), b.const(np.uint8(128), "x_zero_point")
    x = b.op("QuantizeLinear", b.input(16), scale, zero)
    x = b.op("DequantizeLinear", x, scale, zero)
    stored = b.const(b.rng.integers(-63, 64, (16, 16), dtype=np.int8))
    weight = b.op("DequantizeLinear", stored, b.const(0.008), b.const(np.int8(0)))
    b.output(b.dense(b.op("MatMul", x, weight), 16, 8, "y"), [8])
    return b.finish()


# Graph boundaries and shapes


@case
def output_also_consumed(b: Builder) -> Case:
    """An output also feeds a Relu, so its negative half must not be clipped."""
    features = b.conv(b.input(3, 6, 6), 3, 4, "features")
    b.output(features, [4, 6, 6])
    b.output(b.conv(b.op("Relu", features), 4, 4, "y"), [4, 6, 6])
    return b.finish()


@case
def int64_shape_math(b: Builder) -> Case:
    """Gather, Add, Mul and Concat work on int64 shapes and must be left alone."""
    x = b.conv(b.input(3, 4, 4), 3, 4)
    shape = b.op("Shape", x)
    batch, channels = (b.op("Gather", shape, b.ints([i])) for i in (0, 1))
    width = b.op("Add", b.op("Mul", channels, b.ints([15])), b.ints([4]))
    flat = b.op("Reshape", x, b.op("Concat", batch, width, axis=0))
    b.output(b.dense(flat, 64, 8, "y"), [8])
    b.outputs.append(helper.make_tensor_value_info(width, INT64, [1]))
    return b.finish()


@case
def fixed_batch_one(b: Builder) -> Case:
    """The batch size is 1 in both the input type and a Reshape."""
    b.batch = 1
    flat = b.op("Reshape", b.conv(b.input(3, 4, 4), 3, 4), b.ints([1, -1]))
    b.output(b.dense(flat, 64, 8, "y"), [8])
    return b.finish()


# Operator variants


@case
def gemm_alpha_beta(b: Builder) -> Case:
    """Gemm scales its product, its bias, or both."""
    x = b.input(16)
    for index, (alpha, beta) in enumerate([(2.0, 1.0), (1.0, 0.25), (0.5, 3.0)]):
        operands = x, b.weight(16, 8), b.const(b.random(8) * 4)
        b.output(b.op("Gemm", *operands, out=f"y{index}", alpha=alpha, beta=beta), [8])
    return b.finish()


@case
def depthwise_conv(b: Builder) -> Case:
    """A strided depthwise Conv with uneven filters and two outputs per input."""
    gain = np.logspace(-1, 0, 16)[:, None, None, None]
    operands = b.input(8, 8, 8), b.const(b.random(16, 1, 3, 3) * gain), b.weight(16)
    x = b.op("Conv", *operands, group=8, pads=[1] * 4, strides=[2, 2])
    b.output(b.op("Conv", x, b.weight(4, 16, 1, 1), out="y"), [4, 4, 4])
    return b.finish()


@case
def conv_transpose_groups(b: Builder) -> Case:
    """With groups, no weight axis is as long as the bias."""
    operands = b.input(4, 4, 4), b.weight(4, 3, 2, 2), b.weight(6)
    y = b.op("ConvTranspose", *operands, out="y", group=2, strides=[2, 2])
    b.output(y, [6, 8, 8])
    return b.finish(integer_ops=False)


@case
def matmul_weight_ranks(b: Builder) -> Case:
    """MatMul weights that are batched, a vector, or the left operand."""
    x = b.input(3, 5, 8)
    b.output(b.op("MatMul", x, b.weight(3, 8, 6), out="batched"), [3, 5, 6])
    b.output(b.op("MatMul", x, b.weight(8), out="vector"), [3, 5])
    b.output(b.op("MatMul", b.weight(4, 5), x, out="left"), [3, 4, 8])
    return b.finish()


@case
def conv_batchnorm(b: Builder) -> Case:
    """An unfolded BatchNormalization undoes very uneven channel ranges."""
    gain = np.logspace(-2, 1, 8)
    weight = b.const(b.random(8, 3, 3, 3) * gain[:, None, None, None])
    x = b.op("Conv", b.input(3, 6, 6), weight)
    scale, shift = b.const(b.rng.uniform(0.8, 1.2, 8)), b.weight(8)
    mean, variance = b.const(b.random(8) * gain), b.const(0.56 * gain**2)
    x = b.op("BatchNormalization", x, scale, shift, mean, variance)
    b.output(b.op("Relu", x, out="y"), [8, 4, 4])
    return b.finish()


@case
def maxpool_indices(b: Builder) -> Case:
    """MaxPool also returns Indices, which move if rounding creates ties."""
    window: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled = b.op("MaxPool", b.input(4, 8, 8), **window)
    b.nodes[-1].output.append("indices")
    b.output(b.conv(pooled, 4, 4, "y"), [4, 4, 4])
    b.output("indices", [4, 4, 4], INT64)
    return b.finish()


def _average_pools(b: Builder, *variants: dict[str, Any]) -> Case:
    for index, attrs in enumerate(variants):
        # Separate branches: a shared producer would stop the runtime from fusing.
        x = b.op("Relu", b.conv(b.input(3, 8, 8, name=f"x{index}"), 3, 4))
        pooled = b.op("AveragePool", x, kernel_shape=[3, 3], **attrs)
        y = b.op("Conv", pooled, b.weight(4, 4, 1, 1), out=f"y{index}")
        b.output(y, [4, None, None])
    return b.finish(opset=19)


@case
def avgpool_padding(b: Builder) -> Case:
    """AveragePool with explicit, uneven and automatic padding."""
    return _average_pools(
        b,
        {"pads": [1, 1, 1, 1]},
        {"pads": [0, 0, 2, 1], "count_include_pad": 1},
        {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
        {"ceil_mode": 1, "strides": [2, 2]},
    )


@case
def avgpool_ceil_count_pad(b: Builder) -> Case:
    """The last window overhangs, and the overhang must not count as padding."""
    attrs = {"ceil_mode": 1, "count_include_pad": 1, "strides": [2, 2]}
    return _average_pools(b, attrs, {**attrs, "pads": [1, 1, 1, 1]})


@case
def avgpool_dilations(b: Builder) -> Case:
    """AveragePool has dilations, an attribute the integer kernel does not know."""
    return _average_pools(b, {"dilations": [1, 1]}, {"dilations": [2, 2]})


@case
def lstm(b: Builder) -> Case:
    """An LSTM with an omitted output sits between two quantizable layers."""
    x = b.op("MatMul", b.input(5, 8), b.weight(8, 8))
    x = b.op("Transpose", x, perm=[1, 0, 2])
    weights = b.weight(1, 32, 8), b.weight(1, 32, 8), b.weight(1, 64)
    last = b.op("LSTM", x, *weights, hidden_size=8, layout=0)
    b.nodes[-1].output.insert(0, "")
    b.output(b.dense(b.op("Squeeze", last, b.ints([0])), 8, 6, "y"), [6])
    return b.finish()
