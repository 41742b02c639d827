"""Hard cases whose values are extreme, absent or of an unusual type."""

import numpy as np
from onnx import TensorProto

from tests.graphs.builder import INT64, SAMPLES, case


def additive_mask(b, fill):
    x = b.input(6, 16)
    keep = b.feed("mask", (np.arange(6) <= b.rng.integers(1, 6, (SAMPLES, 1, 1))) * 1.0)
    query, key, value = (b.op("MatMul", x, b.weight(16, 16)) for _ in range(3))
    scores = b.op("MatMul", query, b.op("Transpose", key, perm=[0, 2, 1]))
    penalty = b.op("Mul", b.op("Sub", b.const(1.0), keep), b.const(fill))
    weights = b.op("Softmax", b.op("Add", scores, penalty), axis=-1)
    b.output(b.op("MatMul", weights, value, out="y"), [6, 16])
    return b.finish()


@case
def mask_float_min(b):
    """Padding is masked by adding float32's lowest value."""
    return additive_mask(b, float(np.finfo(np.float32).min))


@case
def mask_minus_ten_thousand(b):
    """A finite mask still leaves the scores a thousandth of the range."""
    return additive_mask(b, -10000.0)


@case
def mask_after_conv(b):
    """A constant mask lands on a Conv's output, where it looks like a bias."""
    scores = b.op("Flatten", b.conv(b.input(3, 2, 2), 3, 4))
    masked = b.op("Add", scores, b.const(np.tile([0, 0, 0, -1e9], 4)))
    b.output(b.op("Softmax", masked, axis=1), [16])
    channels = b.const(np.reshape([0, 0, 0, -1e9], (4, 1, 1)))
    b.output(b.op("Softmax", b.op("Add", b.conv("x", 3, 4), channels), axis=1), [4, 2, 2])
    return b.finish()


@case
def nan_replaced(b):
    """Missing values are NaN until a Where replaces them."""
    rows = b.rng.uniform(-1, 1, (SAMPLES, 16))
    x = b.op("Mul", b.feed("x", np.where(rows > 0.8, np.nan, rows)), b.const(2.0))
    b.output(b.dense(b.op("Where", b.op("IsNaN", x), b.const(0.0), x), 16, 8, "y"), [8])
    return b.finish()


@case
def infinity_clipped(b):
    """The logarithm of zero is infinite until a Clip bounds it."""
    logarithm = b.op("Log", b.op("Relu", b.input(16)))
    b.output(b.dense(b.op("Clip", logarithm, b.const(-4.0)), 16, 8, "y"), [8])
    return b.finish()


@case
def pad_neg_inf(b):
    """Padding with -inf keeps a MaxPool from seeing it."""
    x = b.op("Pad", b.conv(b.input(3, 4, 4), 3, 4), b.ints([0, 0, 1, 1] * 2), b.const(-np.inf))
    b.output(b.conv(b.op("MaxPool", x, kernel_shape=[3, 3]), 4, 4, "y"), [4, 4, 4])
    return b.finish()


@case
def pad_outside_range(b):
    """The padding value lies outside the range of the padded tensor."""
    x = b.op("Sigmoid", b.conv(b.input(3, 4, 4), 3, 4))
    x = b.op("Pad", x, b.ints([0, 0, 1, 1] * 2), b.const(-2.0))
    b.output(b.conv(x, 4, 4, "y"), [4, 6, 6])
    return b.finish()


@case
def clip_excludes_zero(b):
    """A Clip's range leaves out zero, which every quantized range holds."""
    x = b.op("Clip", b.conv(b.input(3, 4, 4), 3, 4), b.const(0.5), b.const(1.5))
    b.output(b.conv(x, 4, 4, "y"), [4, 4, 4])
    return b.finish()


@case
def empty_tensors(b):
    """An empty past is joined to the present, and an empty slice goes through a layer."""
    x = b.op("MatMul", b.input(4, 8), b.weight(8, 8))
    joined = b.op("Concat", b.feed("past", np.zeros((SAMPLES, 0, 8))), x, axis=1)
    b.output(b.op("MatMul", joined, b.weight(8, 8), out="y"), [4, 8])
    nothing = b.op("Slice", x, b.ints([0]), b.ints([0]), b.ints([1]))
    b.output(b.op("MatMul", nothing, b.weight(8, 3), out="empty"), [0, 3])
    return b.finish()


@case
def all_zero_weight(b):
    """An adapter that was never trained adds exactly nothing."""
    x = b.input(16)
    adapter = b.op("MatMul", b.op("MatMul", x, b.weight(16, 4)), b.const(np.zeros((4, 8))))
    b.output(b.op("Add", b.dense(x, 16, 8), adapter, out="y"), [8])
    return b.finish()


@case
def extreme_magnitudes(b):
    """Products of scales leave the range of float32 unless they are formed with care."""
    for name, gain in [("tiny", 1e-18), ("huge", 1e17)]:
        x = b.feed(name, b.rng.uniform(-1, 1, (SAMPLES, 16)) * gain)
        b.output(b.op("MatMul", x, b.const(b.random(16, 8) * gain), out=f"y_{name}"), [8])
    return b.finish()


@case
def split_mixed_ranges(b):
    """One layer predicts pixels and probabilities, and a Split takes them apart."""
    gain = np.array([300.0] * 4 + [1.0] * 4)
    weight = b.const(b.random(8, 3, 1, 1) * gain[:, None, None, None])
    head = b.op("Conv", b.conv(b.input(3, 4, 4), 3, 3), weight)
    boxes, scores = b.multi("Split", head, count=2, axis=1)
    b.output(boxes, [4, 4, 4])
    b.output(b.op("Sigmoid", scores), [4, 4, 4])
    return b.finish()


@case
def wide_softmax(b):
    """Among 2,000 classes, most probabilities are below one 8-bit step."""
    b.output(b.op("Softmax", b.dense(b.input(16), 16, 2000), axis=1), [2000])
    return b.finish()


@case
def tiny_epsilon(b):
    """An epsilon of 1e-12 is all that keeps a zero row from dividing by zero."""
    rows = b.rng.uniform(-1, 1, (SAMPLES, 16))
    rows[::8] = 0
    x = b.op("MatMul", b.feed("x", rows), b.weight(16, 16))
    power = b.op("Add", b.op("ReduceMean", b.op("Mul", x, x), axes=[1]), b.const(1e-12))
    b.output(b.dense(b.op("Div", x, b.op("Sqrt", power)), 16, 8, "y"), [8])
    return b.finish()


@case
def float_indices(b):
    """Float arithmetic computes indices and sizes, where one step off is another answer."""
    position = b.feed("position", b.rng.integers(0, 300, (SAMPLES, 1)) * 1.0)
    index = b.op("Cast", b.op("Add", b.op("Mul", position, b.const(3.0)), b.const(1.0)), to=INT64)
    b.output(index, [1], INT64)
    b.output(b.op("MatMul", b.op("Gather", b.weight(900, 8), index), b.weight(8, 8)), [1, 8])
    return b.finish()


@case
def double_precision(b):
    """Everything is float64, which QuantizeLinear does not take."""
    b.dtype = np.float64
    b.output(b.dense(b.op("Relu", b.dense(b.input(16), 16, 16)), 16, 8, "y"), [8])
    return b.finish(integer_ops=False)


@case
def integer_product(b):
    """Pixels arrive as uint8, and one MatMul works on int32."""
    pixels = b.feed("pixels", b.rng.integers(0, 256, (SAMPLES, 16), dtype=np.uint8))
    counts = b.const(b.rng.integers(-999, 999, (16, 4), dtype=np.int32))
    whole = b.op("Cast", pixels, to=TensorProto.INT32)
    b.output(b.op("MatMul", whole, counts), [4], TensorProto.INT32)
    scaled = b.op("Div", b.op("Cast", pixels, to=TensorProto.FLOAT), b.const(255.0))
    b.output(b.dense(scaled, 16, 8, "y"), [8])
    return b.finish()


@case
def partly_in_operator_format(b):
    """The first layer already uses onnxruntime's own integer operators."""
    grid = b.const(1 / 127), b.const(np.uint8(128))
    x = b.op("QuantizeLinear", b.input(16), *grid)
    x = b.op("QLinearSigmoid", x, *grid, *grid, domain="com.microsoft")
    x = b.op("Gelu", b.op("DequantizeLinear", x, *grid), domain="com.microsoft")
    b.output(b.dense(b.op("Relu", x), 16, 8, "y"), [8])
    return b.finish()
