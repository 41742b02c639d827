"""Element-wise operators and activations."""

import math

import numpy as np
import onnx_ir as ir

from quantmill.graph.values import constant_array, input_at
from quantmill.planning.decisions import Clamp, Decision, KeepFloat, Requantize, Rescale
from quantmill.planning.rules.registry import rule
from quantmill.planning.site import Site


@rule("Add")
def add(node: ir.Node, site: Site) -> Decision:
    return Requantize((0, 1), spread=128)  # beyond that it is a mask, which erases the other input


@rule("Mul", "Div")
def scale(node: ir.Node, site: Site) -> Decision:
    for index in (0, 1) if node.op_type == "Mul" else (0,):
        other = node.inputs[1 - index]
        factor = constant_array(other)
        if factor is not None and factor.shape in ((), (1,)) and 1e-12 < factor.item() < 1e12:
            data = node.inputs[index]
            keeps_rank = factor.ndim == 0 or bool(data and data.shape)
            if keeps_rank and not (site.is_pinned(other) or site.is_pinned(node.outputs[0])):
                return Rescale(index, factor.item() ** (1 if node.op_type == "Mul" else -1))
    if node.op_type == "Div":
        return KeepFloat("onnxruntime has no integer kernel for it")
    for factor in map(constant_array, node.inputs):
        sizes = np.abs(factor[factor != 0]) if factor is not None else np.ones(1)
        if sizes.size and sizes.max() / 16 > sizes.min():
            return KeepFloat("its factors differ too much to share one scale")
    return Requantize((0, 1))


@rule("Where")
def where(node: ir.Node, site: Site) -> Decision:
    return Requantize((1, 2), spread=16)


@rule("Relu", "Clip")
def clamp(node: ir.Node, site: Site) -> Decision:
    if node.op_type == "Relu":
        return Clamp(0, math.inf)
    bounds = [-math.inf, math.inf]
    for side in (0, 1):
        if (given := input_at(node, side + 1)) is not None:
            if (bound := constant_array(given)) is None or site.is_pinned(given):
                return KeepFloat("its bounds are computed at run time")
            bounds[side] = bound.item()
    return Clamp(*bounds) if bounds[0] < bounds[1] else KeepFloat("its result is a constant")


@rule("Sigmoid", "LeakyRelu")
def lookup_table(node: ir.Node, site: Site) -> Decision:
    return Requantize()


@rule("Softmax")
def softmax(node: ir.Node, site: Site) -> Decision:
    if site.recipe.placement != "regions":
        return KeepFloat("8 bits would round small probabilities to zero")
    return Requantize(bounds=(0, 255 / 256))


@rule("HardSigmoid", "HardSwish")
def hard_gate(node: ir.Node, site: Site) -> Decision:
    """The gate is an Add whose output range does the clipping."""
    if site.recipe.symmetric or site.activation_type.is_float8:
        return KeepFloat("a symmetric range cannot clip at zero")
    if node.op_type == "HardSwish":
        return Requantize()
    if site.is_pinned(node.outputs[0]) or node.attributes.get_float("alpha", 0.2) <= 0:
        return KeepFloat("its output's range cannot do its clipping")
    return Requantize(bounds=(0, 1))
