"""Make a model return the tensors that calibration has to see."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from quantmill.graph.building import Builder
from quantmill.graph.passes.unused import remove_unused
from quantmill.graph.products import name_of
from quantmill.graph.values import bodies, is_op


def expose(model: ir.Model, names: Collection[str]) -> dict[str, str]:
    """Replace the model's outputs, and return the output that shows each tensor.

    A tensor inside If, Loop or Scan shows as its two bounds. Nodes that only the old
    outputs needed are no longer computed.
    """
    builder = Builder(model)
    shown = _probe_graph(builder, model.graph, names)
    model.graph.outputs[:] = list(shown.values())
    remove_unused(model.graph)
    return {name: name_of(value) for name, value in shown.items()}


def _values(graph: ir.Graph) -> list[ir.Value]:
    return [*graph.inputs, *(value for node in graph for value in node.outputs)]


def _probe_graph(builder: Builder, graph: ir.Graph, names: Collection[str]) -> dict[str, ir.Value]:
    shown = {name_of(value): value for value in _values(graph) if value.name in names}
    for node in list(graph):
        if is_op(node, "If", "Loop", "Scan"):
            shown |= _probe_bodies(builder, node, names)
    return shown


def _probe_bodies(builder: Builder, node: ir.Node, names: Collection[str]) -> dict[str, ir.Value]:
    """Pass bounds out as further results of If's branches, or as scan outputs of a loop."""
    found = {body: _probe_graph(builder, body, names) for body in bodies(node)}
    inner = [name for shown in found.values() for name in shown]
    for body, shown in found.items():
        builder.graph = body
        body.outputs.extend(_bounds(builder, shown.get(name)) for name in inner)
    first = len(node.outputs)
    node.resize_outputs(first + len(inner))
    for key in ("scan_output_axes", "scan_output_directions"):
        if (given := node.attributes.get_ints(key)) is not None:
            node.attributes[key] = ir.AttrInt64s(key, [*given, *[0] * len(inner)])
    for value in node.outputs[first:]:
        value.name, value.dtype = builder.fresh("bounds"), ir.DataType.FLOAT
    return dict(zip(inner, node.outputs[first:], strict=True))


def _bounds(builder: Builder, value: ir.Value | None) -> ir.Value:
    """`[low, high]` with zero included, or NaN if any element is not finite."""
    op = builder.op
    parts = [builder.constant(np.zeros(1, np.float32), "zero")]
    if value is not None:
        parts.append(op("Reshape", value, builder.constant([-1], "flat"), out="flat"))
    flat = op("Concat", *parts, axis=0, out="values")
    ends = [op(reduction, flat, out="end") for reduction in ("ReduceMin", "ReduceMax")]
    poison = op("ReduceSum", op("Sub", flat, flat, out="zeros"), out="poison")
    bounds = op("Add", op("Concat", *ends, axis=0, out="ends"), poison, out="bounds")
    bounds.dtype, bounds.shape = ir.DataType.FLOAT, ir.Shape([2])
    return bounds
