"""Pooling. Averages get a range of their own, as it is narrower than their input's."""

import onnx_ir as ir

from quantmill.graph.values import constant_array, input_at, is_used
from quantmill.planning.decisions import Decision, FollowInput, KeepFloat, Requantize, When
from quantmill.planning.rules.registry import rule
from quantmill.planning.site import Site


@rule("MaxPool")
def max_pool(node: ir.Node, site: Site) -> Decision:
    if returns_indices(node):
        return KeepFloat("rounding creates ties, which would move the indices")
    return FollowInput(always=True)  # the maximum commutes with a monotonic map


def returns_indices(node: ir.Node) -> bool:
    return node.op_type == "MaxPool" and len(node.outputs) > 1 and is_used(node.outputs[1])


@rule("AveragePool")
def average_pool(node: ir.Node, site: Site) -> Decision:
    attributes = node.attributes
    if "dilations" in attributes:
        return KeepFloat("the integer kernel has no dilations")
    if attributes.get_int("ceil_mode", 0) and attributes.get_int("count_include_pad", 0):
        return KeepFloat("the integer kernel miscounts a window that overhangs the padding")
    return Requantize(when=When.AFTER if site.products_only else When.ALWAYS)


@rule("GlobalAveragePool")
def global_average_pool(node: ir.Node, site: Site) -> Decision:
    return Requantize(when=When.AFTER)


@rule("ReduceMean")
def spatial_mean(node: ir.Node, site: Site) -> Decision:
    data, given = node.inputs[0], constant_array(input_at(node, 1))
    axes = node.attributes.get_ints("axes", []) if given is None else given.tolist()
    rank = len(data.shape) if data and data.shape else 0
    if rank < 3 or sorted(axis % rank for axis in axes) != list(range(2, rank)):
        return KeepFloat("only a mean over all spatial axes has an integer kernel")
    return Requantize(when=When.AFTER)
