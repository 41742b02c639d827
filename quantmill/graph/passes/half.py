"""Make a float16 model compute in float32, behind Casts that keep its interface."""

import numpy as np
import onnx_ir as ir

from quantmill.graph.edits import Edits
from quantmill.graph.values import all_nodes, all_values, is_op

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "precision")


def widen_half(model: ir.Model, edits: Edits) -> None:
    graph = model.graph
    halves = [value for value in all_values(model) if value.dtype == _HALF]
    boundary = [v for v in dict.fromkeys([*graph.inputs, *graph.outputs]) if v.dtype == _HALF]
    nodes = all_nodes(model)
    if not halves or any(is_op(node, "BitCast") for node in nodes):
        return
    if not all(isinstance(value.type, ir.TensorType) for value in boundary):
        return  # no Cast takes a sequence
    for value in boundary:
        _add_twin(graph, value, edits)
    outer = {*graph.inputs, *graph.outputs}
    for value in halves:
        if value not in outer:
            value.dtype = _FLOAT
            if value.const_value is not None:
                value.const_value = _widened(value.const_value)
    for node in nodes:
        for name, attribute in list(node.attributes.items()):
            if name in _TYPE_ATTRIBUTES and attribute.value == _HALF:
                node.attributes[name] = ir.AttrInt64(name, _FLOAT)
            elif attribute.type == ir.AttributeType.TENSOR and attribute.value.dtype == _HALF:
                node.attributes[name] = ir.AttrTensor(name, _widened(attribute.value))


def _add_twin(graph: ir.Graph, value: ir.Value, edits: Edits) -> None:
    name, uses = value.name or "", value.uses()
    twin = edits.twins[name] = edits.names.fresh(f"{name}_float32")
    edits.note(value, f"computed in float32 as {twin}", "boundary")
    to = _FLOAT if value.is_graph_input() else _HALF
    cast = ir.node("Cast", [value], {"to": int(to)}, name=edits.names.fresh(f"{name}_Cast"))
    result = cast.outputs[0]
    result.dtype, result.shape = to, value.shape
    if value.is_graph_input():
        result.name = twin
        for reader, index in uses:
            reader.replace_input_with(index, result)
        if len(graph):
            graph.insert_before(graph[0], cast)
        return
    value.name, result.name = twin, name
    for index, output in enumerate(graph.outputs):
        if output is value:
            graph.outputs[index] = result
    graph.append(cast)


def _widened(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    """Converted when it is read, so that only one tensor at a time is in memory."""
    return ir.LazyTensor(
        lambda: ir.Tensor(tensor.numpy().astype(np.float32)), _FLOAT, ir.Shape(tensor.shape.numpy())
    )
