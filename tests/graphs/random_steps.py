"""The steps that random graphs are made of. Each adds nodes and returns its result, or None."""

import math

import numpy as np

STEPS = []


class Draw:
    """What a step builds on: the tensor `x`, and random choices that suit it."""

    def __init__(self, builder, opset, x, tensors):
        self.b, self.opset, self.x, self.tensors = builder, opset, x, tensors
        self.rng, self.op, self.ints, self.const = (
            builder.rng,
            builder.op,
            builder.ints,
            builder.const,
        )
        self.shape = tensors[x].shape
        self.rank, self.spatial = len(self.shape), len(self.shape) - 2
        self.rms = float(np.sqrt(np.mean(tensors[x] ** 2)))

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def each(self, low, high, times=1):
        """A whole number from `low` to `high` for each spatial axis."""
        return self.rng.integers(low, high + 1, self.spatial * times).tolist()

    def axis(self):
        """Any axis but the batch, counted from either end."""
        return int(self.rng.integers(1, self.rank)) - self.pick(0, self.rank)

    def weight(self, *shape, fan_in):
        return self.const(self.rng.normal(0, 1 / math.sqrt(fan_in) / self.rms, shape))

    def bias(self, *shape):
        return self.pick([self.b.weight(*shape)], [self.b.weight(*shape)], [])

    def gains(self, *shape):
        return self.const(self.rng.uniform(0.5, 1.5, shape))

    def partner(self):
        """Another operand: a tensor of the same shape, or a constant that broadcasts."""
        alike = [name for name, array in self.tensors.items() if array.shape == self.shape]
        shape = [self.pick(1, length) for length in self.shape[self.pick(1, 1, 2, self.rank) :]]
        return self.pick(*alike) if self.pick(True, False) else self.gains(*shape)

    def with_axes(self, op_type, axes, **attrs):
        if self.opset >= 18:
            return self.op(op_type, self.x, self.ints(axes), **attrs)
        return self.op(op_type, self.x, axes=axes, **attrs)


def step(weight=1, ranks=range(2, 6)):
    def register(add):
        STEPS.extend([lambda d: add(d) if d.rank in ranks else None] * weight)
        return add

    return register


IMAGES = range(3, 6)


@step(8, IMAGES)
def conv(d):
    channels = d.shape[1]
    group = d.pick(1, 1, channels, 2 - channels % 2)
    filters, kernel = group * d.pick(1, 2, 4), d.each(1, 3)
    fan_in = channels // group * math.prod(kernel)
    attrs = d.pick(
        {"pads": d.each(0, 1, 2), "dilations": d.each(1, 2)},
        {"pads": d.each(1, 1, 2), "kernel_shape": kernel},
        {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER", "VALID")},
    )
    weight = d.weight(filters, channels // group, *kernel, fan_in=fan_in)
    strides = d.each(1, d.pick(1, 2))
    return d.op("Conv", d.x, weight, *d.bias(filters), group=group, strides=strides, **attrs)


@step(1, IMAGES)
def conv_transpose(d):
    channels, per_group = d.shape[1], d.pick(1, 2, 3)
    group = d.pick(1, 2 - channels % 2)
    weight = d.weight(channels, per_group, *d.each(2, 3), fan_in=channels * 2)
    attrs = {"group": group, "strides": d.each(1, 2), "pads": d.each(0, 1, 2)}
    return d.op("ConvTranspose", d.x, weight, *d.bias(group * per_group), **attrs)


@step(3)
def gemm(d):
    width, units, transposed = math.prod(d.shape[1:]), d.pick(3, 8, 17), d.pick(0, 1)
    x = d.x if d.rank == 2 else d.op("Flatten", d.x)
    attrs = d.pick({}, {}, {"alpha": 0.5}, {"beta": 2.0}, {"transA": 1})
    x = d.op("Transpose", x) if "transA" in attrs else x
    weight = d.weight(*((units, width) if transposed else (width, units)), fan_in=width)
    bias = d.bias(*d.pick([units], [units], [1, units], []))
    return d.op("Gemm", x, weight, *bias, transB=transposed, **attrs)


@step(3)
def matmul(d):
    width, units = d.shape[-1], d.pick(2, 5, 16)
    leading = d.pick((), (), d.shape[1:-2])
    product = d.op("MatMul", d.x, d.weight(*leading, width, units, fan_in=width))
    return d.op("Add", product, d.b.weight(units)) if d.pick(True, False) else product


@step(1, IMAGES)
def matmul_without_right_weight(d):
    if d.pick(True, False):
        return d.op("MatMul", d.weight(4, d.shape[-2], fan_in=d.shape[-2]), d.x)
    swapped = [*range(d.rank - 2), d.rank - 1, d.rank - 2]
    return d.op("MatMul", d.x, d.op("Transpose", d.x, perm=swapped))


@step(5)
def arithmetic(d):
    operands = d.pick([d.x, d.partner()], [d.partner(), d.x])
    return d.op(d.pick("Add", "Add", "Mul", "Mul", "Sub"), *operands)


@step(7)
def activation(d):
    newer = ["HardSwish"] * (d.opset >= 14) + ["Gelu"] * (d.opset >= 20)
    op_type = d.pick("Relu", "Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", *newer)
    takes_alpha = op_type in ("LeakyRelu", "HardSigmoid")
    return d.op(op_type, d.x, **d.pick({}, {"alpha": 1 / 6}) if takes_alpha else {})


@step(2)
def clip(d):
    low, high = d.pick((0.0, 6.0), (-1.0, 1.0), (0.2, 2.0), (None, 0.5), (-0.5, None))
    return d.op("Clip", d.x, *("" if bound is None else d.const(bound) for bound in (low, high)))


@step()
def softmax(d):
    return d.op("Softmax", d.x, axis=d.axis())


@step(5, IMAGES)
def pool(d):
    op_type, kernel = d.pick("MaxPool", "AveragePool"), d.each(2, 3)
    attrs = d.pick(
        {"pads": d.each(0, 1, 2), "ceil_mode": d.pick(0, 1)},
        {"ceil_mode": d.pick(0, 1)},
        {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER")},
    )
    if op_type == "AveragePool":
        attrs["count_include_pad"] = d.pick(0, 1)
    if (op_type == "MaxPool" or d.opset >= 19) and "auto_pad" not in attrs:
        attrs |= d.pick({}, {"dilations": d.each(1, 2)})
    return d.op(op_type, d.x, kernel_shape=kernel, strides=d.each(1, 2), **attrs)


@step(1, IMAGES)
def global_pool(d):
    return d.op(d.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"), d.x)


@step(3, IMAGES)
def inverted_residual(d):
    """Channels of very different sizes, gated and read one by one: what balancing is for."""
    channels, ones = d.shape[1], [1] * d.spatial
    gains = d.rng.uniform(0.1, 2, (channels, 1, *ones))
    mixing = d.rng.normal(0, 1 / math.sqrt(channels) / d.rms, (channels, channels, *ones))
    x = d.op("Conv", d.x, d.const(mixing * gains))
    gate = d.pick("Sigmoid", "HardSigmoid", "Clip", "HardSwish" if d.opset >= 14 else "Relu")
    if gate == "Clip":
        x = d.op(gate, x, d.const(0.0), d.const(d.pick(1.0, 6.0)))
    else:
        x = d.op("Mul", x, d.op(gate, x)) if "Sigmoid" in gate else d.op(gate, x)
    taps = d.rng.normal(0.5, 0.5, (channels, 1, *[3] * d.spatial)) / gains / 3**d.spatial
    y = d.op("Conv", x, d.const(taps), group=channels, pads=ones * 2)
    return d.pick(lambda: y, lambda: d.op("Add", x, y), lambda: d.op("Add", d.x, y))()


@step(2, IMAGES)
def squeeze_and_excite(d):
    return d.op("Mul", d.x, d.op("HardSigmoid", d.op("GlobalAveragePool", d.x)))


@step(2, IMAGES)
def reduce(d):
    axes = d.pick(list(range(2, d.rank)), list(range(-d.spatial, 0)), [d.axis()])
    op_type = d.pick("ReduceMean", "ReduceMean", "ReduceMax", "ReduceMin")
    return d.with_axes(op_type, axes, keepdims=d.pick(0, 1))


@step(2)
def concat(d):
    alike = [name for name, array in d.tensors.items() if array.shape == d.shape]
    others = [d.pick(*alike) for _ in range(d.pick(1, 2))]
    return d.op("Concat", d.x, *others, axis=d.axis())


@step()
def split(d):
    axis = d.axis()
    sizes = d.ints([d.shape[axis] // 2, d.shape[axis] - d.shape[axis] // 2])
    if d.shape[axis] < 2:
        return None
    first, second = d.b.multi("Split", d.x, sizes, count=2, axis=axis)
    return d.op("Concat", second, d.op("Relu", first), axis=axis) if d.pick(0, 1) else second


@step()
def slice_(d):
    bounds = d.pick((1, 99, 1), (0, -1, 2), (-1, -99, -1))
    return d.op("Slice", d.x, *(d.ints([n]) for n in (*bounds[:2], d.axis(), bounds[2])))


@step()
def gather(d):
    axis = d.axis()
    indices = d.rng.integers(-d.shape[axis], d.shape[axis], d.pick((), (3,)))
    return d.op("Gather", d.x, d.ints(indices), axis=axis)


@step()
def gather_elements(d):
    axis = d.axis()
    indices = d.ints(d.rng.integers(0, d.shape[axis], (1, *d.shape[1:])))
    return d.op("GatherElements", d.x, d.op("Expand", indices, d.op("Shape", d.x)), axis=axis)


@step(2)
def pad(d):
    before, after = ([0, *d.rng.integers(0, 2, d.rank - 1)] for _ in range(2))
    mode = d.pick("constant", "constant", "reflect", "edge")
    value = d.pick([], [d.const(d.pick(0.0, -1.5, 2.0))]) if mode == "constant" else []
    return d.op("Pad", d.x, d.ints(before + after), *value, mode=mode)


@step(2, [4])
def resize(d):
    scales = d.const([1.0, 1.0, d.pick(0.5, 1.5, 2.0), d.pick(1.0, 2.0)])
    attrs = {
        "mode": d.pick("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": d.pick("half_pixel", "asymmetric", "align_corners"),
    }
    return d.op("Resize", d.x, "", scales, **attrs)


@step()
def where(d):
    condition = d.const(d.rng.random(d.shape[d.pick(1, -1) :]) < 0.6)
    return d.op("Where", condition, *d.pick([d.x, d.partner()], [d.partner(), d.x]))


@step(3)
def rearrange(d):
    kind = d.pick("Transpose", "Reshape", "Flatten", "Identity", "Expand")
    if kind == "Transpose":
        return d.op(kind, d.x, perm=[0, *d.rng.permutation(range(1, d.rank)).tolist()])
    if kind == "Reshape":
        return d.op(kind, d.x, d.ints(d.pick([0, -1], [0, d.shape[1], -1], [0, -1, 2, 2])))
    if kind == "Expand":
        return d.op(kind, d.x, d.ints([3 if length == 1 else 1 for length in d.shape[1:]]))
    return d.op(kind, d.x)


@step(2)
def unit_axes(d):
    if d.rank > 2 and 1 in d.shape:
        return d.op("Squeeze", d.x, d.ints([d.shape.index(1)]))
    return d.op("Unsqueeze", d.x, d.ints([d.axis()])) if d.rank < 5 else None


@step(1, [4])
def move_blocks(d):
    return d.op(d.pick("DepthToSpace", "SpaceToDepth"), d.x, blocksize=2)


@step(4)
def normalize(d):
    channels, kind = d.shape[1], d.pick("Batch", "Batch", "Instance", "Layer")
    if kind == "Layer":
        operands = d.gains(d.shape[-1]), *d.bias(d.shape[-1])
        return d.op("LayerNormalization", d.x, *operands) if d.opset >= 17 else None
    statistics = [d.b.weight(channels), d.gains(channels)] if kind == "Batch" else []
    return d.op(f"{kind}Normalization", d.x, d.gains(channels), d.b.weight(channels), *statistics)


@step()
def accumulate(d):
    if d.pick(True, False):
        return d.op("CumSum", d.x, d.ints(d.axis()))
    return d.b.multi("TopK", d.x, d.ints([2]), count=2, axis=d.axis())[0]


@step()
def arg_max(d):
    """The winner leads by a margin, so that rounding cannot change it."""
    peak = float(np.abs(d.tensors[d.x]).max())
    winners = np.eye(d.shape[-1])[d.rng.integers(d.shape[-1], size=d.shape[1:-1])]
    return d.op("ArgMax", d.op("Add", d.x, d.const(winners * 4 * peak)), axis=-1)
