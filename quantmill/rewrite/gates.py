"""Emit HardSigmoid, HardSwish and Sigmoid from integer kernels."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from quantmill.graph.products import name_of
from quantmill.graph.values import is_op
from quantmill.numerics.params import QuantParams, params_from_range
from quantmill.numerics.types import NumberType
from quantmill.planning.plan import Bridge
from quantmill.planning.streams import SIGMOID_REACH
from quantmill.rewrite.wiring import Twin, Wiring


def hard_gate(wiring: Wiring, node: ir.Node, data: Twin, form: QuantParams) -> Twin:
    """`clip(alpha * x + beta, 0, 1)`, in which the output's range does the clipping."""
    stem = name_of(node.outputs[0])
    if not is_op(node, "HardSwish"):
        alpha, beta = (
            node.attributes.get_float("alpha", 0.2),
            node.attributes.get_float("beta", 0.5),
        )
        return _linear(wiring, node, data, (alpha, beta), form, stem)
    unit = params_from_range(0, 1, data.params.type)
    gate = _linear(wiring, node, data, (1 / 6, 0.5), unit, f"{stem}_gate")
    return wiring.integer_op("Mul", [data, gate], form, stem)


def balanced_sigmoid(wiring: Wiring, node: ir.Node, data: Twin, form: QuantParams) -> Twin:
    stem = name_of(node.outputs[0])
    reach = params_from_range(-SIGMOID_REACH, SIGMOID_REACH, data.params.type)
    restored = _linear(wiring, node, data, (1, 0), reach, f"{stem}_input")
    return wiring.integer_op("Sigmoid", [restored], form, stem)


def _linear(
    wiring: Wiring,
    node: ir.Node,
    data: Twin,
    line: tuple[float, float],
    form: QuantParams,
    stem: str,
) -> Twin:
    """`alpha * x + beta`, for the node's input as the float graph has it."""
    alpha, beta = map(np.float32, line)
    assert node.inputs[0] is not None
    smoothing = wiring.plan.smoothing.get(node.inputs[0])
    if smoothing is None:  # alpha joins the scale
        scaled = replace(data, params=replace(data.params, scale=data.params.scale * alpha))
        offset = params_from_range(beta, beta, data.params.type)
        addend = wiring.stored(offset.quantize(beta), offset, f"{stem}_beta")
        return wiring.integer_op("Add", [scaled, addend], form, stem)
    gain = smoothing.scale.reshape(-1, *[1] * smoothing.trailing_axes) * alpha
    return rescale_channels(wiring, data, Bridge(gain, form), stem, beta)


def rescale_channels(
    wiring: Wiring, data: Twin, bridge: Bridge, stem: str, shift: float | np.float32 = 0
) -> Twin:
    """A depthwise Conv is as quick as an Add, and has a scale for each channel."""
    channels, code = len(bridge.gain), 64
    gains = QuantParams(NumberType.INT8, bridge.gain.ravel() / np.float32(code), np.zeros(()), 0)
    sums = QuantParams(NumberType.INT32, gains.scale * data.params.scale, np.zeros(()), 0)
    codes = np.full_like(bridge.gain, code, np.int8)[:, None]
    weights = wiring.stored(codes, gains, f"{stem}_gain")
    bias = wiring.stored(sums.quantize(np.full(channels, shift)), sums, f"{stem}_shift")
    return wiring.integer_op("Conv", [data, weights, bias], bridge.form, stem, group=channels)
