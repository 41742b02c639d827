"""Hard cases with unusual wiring, operator forms and opsets."""

import numpy as np
from onnx import helper

from tests.graphs.builder import FLOAT, INT64, SAMPLES, case


@case
def shared_weight_axes(b):
    """One matrix has its channels along rows in one layer, and along columns in two others."""
    x, weight = b.input(12), b.const(b.random(12, 12) * np.logspace(-1, 0, 12))
    b.output(b.op("Gemm", x, weight, b.weight(12), transB=1), [12])
    b.output(b.op("Gemm", x, weight, b.weight(12)), [12])
    b.output(b.op("MatMul", x, weight), [12])
    return b.finish()


@case
def shared_weight_batchnorm(b):
    """Two Convs share a weight, and only one has a BatchNormalization to fold."""
    x, weight = b.input(3, 6, 6), b.weight(4, 3, 3, 3)
    statistics = b.const(np.full(4, -3.0)), b.weight(4), b.weight(4), b.const(np.full(4, 0.5))
    b.output(b.op("BatchNormalization", b.op("Conv", x, weight), *statistics), [4, 4, 4])
    b.output(b.op("Conv", x, weight), [4, 4, 4])
    b.output(b.op("ConvTranspose", b.input(4, 2, 2, name="code"), weight), [3, 4, 4])
    return b.finish()


@case
def weight_also_data(b):
    """A weight is also added to an activation, and a bias is also an output."""
    weight, bias = b.weight(8, 8), b.weight(8)
    b.output(b.op("Add", b.op("MatMul", b.input(8, 8), weight), weight), [8, 8])
    b.output(b.op("Gemm", b.input(8, name="row"), weight, bias), [8])
    b.result(bias, [8])
    return b.finish()


@case
def outputs_pass_through(b):
    """An input is an output, and one tensor is an output under three names."""
    x = b.input(16)
    y = b.dense(x, 16, 8, "y")
    b.output(x, [16])
    b.output(y, [8])
    b.output(b.op("Identity", y, out="copy"), [8])
    b.output(b.op("Dropout", y, out="dropped"), [8])
    return b.finish()


@case
def output_and_its_idle_clip(b):
    """Two outputs have the same integers, as the Clip between them changes no value."""
    maps = b.conv(b.input(3, 4, 4), 3, 3)
    clipped = b.op("Clip", maps, b.const(-100.0), b.const(100.0))
    for name in (maps, clipped, b.conv(clipped, 3, 3)):
        b.output(name, [3, 4, 4])
    return b.finish()


@case
def output_listed_twice(b):
    """The same name stands twice among the outputs."""
    y = b.dense(b.input(16), 16, 8, "y")
    b.output(y, [8])
    b.output(y, [8])
    return b.finish()


@case
def unused_parts(b):
    """An input, a weight and a whole layer lead nowhere."""
    b.input(4, name="ignored")
    b.weight(4, 4, name="spare")
    x = b.input(16)
    b.dense(x, 16, 16)
    b.output(b.dense(x, 16, 8, "y"), [8])
    return b.finish()


@case
def tensor_names_collide(b):
    """Tensors already have the names that a quantizer would generate, and odd characters."""
    x = b.op("Gemm", b.input(16), b.weight(16, 16, name="w"), b.weight(16, name="w_scale"))
    x = b.op("Relu", x, out="x_quantized")
    x = b.op("MatMul", x, b.weight(16, 16, name="w_quantized"), out="x_scale")
    x = b.op("Add", x, b.weight(16, name="x_zero_point"), out="a/b:0 [\u732b]*")
    b.output(b.dense(x, 16, 8, "y"), [8])
    return b.finish()


@case
def same_tensor_twice(b):
    """Both operands of a node are one tensor."""
    x = b.op("MatMul", b.input(6, 6), b.weight(6, 6))
    b.output(b.op("MatMul", x, x), [6, 6])
    b.output(b.op("Concat", b.op("Add", x, x), b.op("Mul", x, x), x, x, axis=1), [24, 6])
    return b.finish()


@case
def gemm_forms(b):
    """Gemm with a transposed input, a constant on the left, and biases of every shape."""
    x = b.input(16)
    columns = b.op("Transpose", x)
    b.output(b.op("Gemm", columns, b.weight(16, 8), b.weight(1, 8), transA=1), [8])
    b.output(b.op("Gemm", x, b.weight(16, 8), b.const(0.5)), [8])
    b.output(b.op("Gemm", x, b.weight(16, 8), b.input(8, name="residual"), beta=0.5), [8])
    b.output(b.op("Gemm", x, b.weight(16, 8), b.weight(8), beta=0.0, alpha=-1.0), [8])
    b.result(b.op("Gemm", b.weight(8, 16), x, b.weight(8, 1), transB=1), [8, "batch"])
    return b.finish()


@case
def conv_ranks(b):
    """Convolutions and pools over one and three dimensions."""
    line = b.op("Conv", b.input(4, 12), b.weight(6, 2, 3), b.weight(6), group=2, dilations=[2])
    b.output(b.op("AveragePool", b.op("Relu", line), kernel_shape=[2], strides=[2]), [6, 4])
    volume = b.input(2, 4, 4, 4, name="volume")
    volume = b.op("Conv", volume, b.weight(4, 2, 2, 2, 2), auto_pad="SAME_UPPER")
    volume = b.op("MaxPool", volume, kernel_shape=[2, 2, 2])
    b.output(b.op("GlobalAveragePool", volume), [4, 1, 1, 1])
    return b.finish()


@case
def computed_weights(b):
    """One Conv's weight comes from an input, and another's bias does."""
    b.batch = 1
    x = b.conv(b.input(3, 6, 6), 3, 4)
    kernel = b.op("Reshape", b.input(16, name="style"), b.ints([4, 4, 1, 1]))
    bias = b.op("Reshape", b.input(4, name="shift"), b.ints([4]))
    b.output(b.op("Conv", b.op("Conv", x, kernel), b.weight(4, 4, 1, 1), bias), [4, 6, 6])
    return b.finish()


@case
def weight_norm(b):
    """A weight is a constant expression of several nodes."""
    direction = b.weight(4, 3, 3, 3)
    unit = b.op("Div", direction, b.op("ReduceL2", direction, axes=[1, 2, 3]))
    weight = b.op("Mul", unit, b.const(b.rng.uniform(0.5, 2, (4, 1, 1, 1))))
    b.output(b.op("Conv", b.input(3, 6, 6), b.op("Identity", weight)), [4, 4, 4])
    return b.finish()


@case
def dynamic_shapes(b):
    """Height and width are unknown, and the number of selected rows depends on the sample."""
    x = b.input(3, 6, 6)
    b.inputs[0] = helper.make_tensor_value_info(x, FLOAT, ["batch", 3, "height", None])
    rows = b.op("Reshape", b.op("Transpose", b.conv(x, 3, 4), perm=[0, 2, 3, 1]), b.ints([-1, 4]))
    chosen = b.feed("chosen", b.rng.random((SAMPLES, 36)) < b.rng.random((SAMPLES, 1)) - 0.2)
    rows = b.op("Compress", rows, b.op("Reshape", chosen, b.ints([-1])), axis=0)
    b.result(b.op("MatMul", rows, b.weight(4, 4)), ["rows", 4])
    return b.finish()


@case
def scalar_activations(b):
    """A tensor of rank 0 scales a layer's output, and is an output itself."""
    b.batch = 1
    x = b.dense(b.input(16), 16, 8)
    peak = b.op("ReduceMax", b.op("Abs", x), keepdims=0)
    b.output(b.op("Mul", peak, x), [8])
    b.result(b.op("Add", peak, b.const(1.0)), [])
    return b.finish()


@case
def ranking_outputs(b):
    """ArgMax and TopK must not see the ties that rounding would create."""
    x = b.input(64)
    b.output(b.op("ArgMax", x, axis=1, keepdims=0), [], INT64)
    values, indices = b.multi("TopK", x, b.ints([8]), count=2)
    b.output(indices, [8], INT64)
    b.output(b.dense(values, 8, 8), [8])
    b.output(b.dense(x, 64, 8), [8])
    return b.finish()


@case
def resize_modes(b):
    """Cubic resizing overshoots its input's range, and Resize's scales are floats too."""
    x = b.op("Relu", b.conv(b.input(3, 4, 4), 3, 4))
    scales = b.const([1.0, 1.0, 2.0, 1.5])
    for mode in ("nearest", "linear", "cubic"):
        b.output(b.conv(b.op("Resize", x, "", scales, mode=mode), 4, 4), [4, 8, 6])
    return b.finish()


@case
def opset_11_softmax(b):
    """Before opset 13, Softmax spans every axis from its own on."""
    x = b.op("Softmax", b.conv(b.input(3, 2, 2), 3, 4), axis=1)
    x = b.op("Squeeze", b.op("ReduceSum", x, axes=[3]), axes=[3])
    b.output(b.op("MatMul", x, b.weight(2, 5)), [4, 5])
    return b.finish(opset=11)


@case
def opset_7_upsample(b):
    """The oldest opset that onnxruntime runs, with operators that no longer exist."""
    x = b.op("Upsample", b.conv(b.input(3, 4, 4), 3, 4), scales=[1.0, 1, 2, 2], mode="linear")
    x = b.op("Slice", b.op("Dropout", x, ratio=0.5), starts=[1], ends=[7], axes=[2])
    b.output(b.conv(x, 4, 4, "y"), [4, 6, 8])
    return b.finish(opset=7)


@case
def stale_value_info(b):
    """The batch was made dynamic by hand, and the shapes inside still say 1."""
    hidden = b.dense(b.input(16), 16, 16)
    b.output(b.dense(b.op("Relu", hidden), 16, 8, "y"), [8])
    result = b.finish()
    result.model.graph.value_info.append(helper.make_tensor_value_info(hidden, FLOAT, [1, 16]))
    return result
