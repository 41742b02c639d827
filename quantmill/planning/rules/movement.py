"""Operators that move or pick values, and so commute with quantization."""

import onnx_ir as ir

from quantmill.graph.values import constant_array, input_at
from quantmill.planning.decisions import Decision, FollowInput, KeepFloat, Requantize
from quantmill.planning.rules.registry import rule
from quantmill.planning.site import Site


@rule("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "DepthToSpace", "SpaceToDepth")
@rule("Slice", "Split", "Expand", "Tile", "GatherElements", "GatherND", "ReduceMax", "ReduceMin")
def move(node: ir.Node, site: Site) -> Decision:
    return FollowInput()


@rule("Shape", "Size", "ArgMax", "ArgMin")
def inspect(node: ir.Node, site: Site) -> Decision:
    """These give no floats. They read integers that exist anyway, but never ask for them."""
    return FollowInput()


@rule("Pad")
def pad(node: ir.Node, site: Site) -> Decision:
    filler = input_at(node, 2)
    if filler is not None and node.attributes.get_string("mode", "constant") == "constant":
        value = constant_array(filler)
        if value is None or value.any() or site.is_pinned(filler):
            return KeepFloat("it pads with a value that its input's range may not hold")
    return FollowInput()


@rule("Resize")
def resize(node: ir.Node, site: Site) -> Decision:
    if node.attributes.get_string("mode", "nearest") != "nearest":
        return KeepFloat("the integer kernel truncates what it interpolates")
    if node.attributes.get_string("coordinate_transformation_mode", "") == "tf_crop_and_resize":
        return KeepFloat("it may extrapolate with a value that its input's range does not hold")
    return FollowInput()


@rule("Concat")
def concat(node: ir.Node, site: Site) -> Decision:
    return Requantize(tuple(range(len(node.inputs))), spread=16)
