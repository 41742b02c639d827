"""Infer the types and shapes of a model's tensors."""

import re

import onnx
import onnx_ir as ir

from quantmill.graph import protos
from quantmill.graph.checks import runtime_schemas
from quantmill.graph.files import skeleton
from quantmill.graph.values import all_nodes, all_values, is_op

_MOST_ROUNDS = 3
_INVENTED_DIMENSION = re.compile(r"unk__\d+")


def infer_shapes(model: ir.Model) -> None:
    """Fill in what can be known; the model's own inputs and outputs stay as declared.

    Tensor names must be unique across scopes.
    """
    for _ in range(_MOST_ROUNDS):
        _infer_with_onnx(model)
        if not sum(map(_rank_reshape, all_nodes(model))):
            break
    for node in all_nodes(model):
        if any(value.type is None for value in node.outputs):
            _type_from_schema(node)


def _rank_reshape(node: ir.Node) -> bool:
    """Before opset 14, ONNX does not take a Reshape's rank from the length of its shape input."""
    if not is_op(node, "Reshape") or node.outputs[0].shape is not None:
        return False
    length = node.inputs[1] and node.inputs[1].shape
    if not length or not isinstance(length[0], int) or node.outputs[0].is_graph_output():
        return False
    node.outputs[0].shape = ir.Shape([None] * length[0])
    return True


def _infer_with_onnx(model: ir.Model) -> None:
    proto = skeleton(model)
    for info in (*proto.graph.input, *proto.graph.output):
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_value < 0:  # some exporters mean "unknown", but inference would multiply it
                dim.ClearField("dim_value")
    inferred = onnx.shape_inference.infer_shapes(proto, data_prop=True)
    types = {
        info.name: info.type
        for graph in protos.all_graphs(inferred)
        for info in (*graph.value_info, *graph.input, *graph.output)
    }
    declared = {*model.graph.inputs, *model.graph.outputs}
    for value in all_values(model):
        found = types.get(value.name or "")
        if found is None or value.is_initializer() or (value in declared and value.type):
            continue
        value.type = ir.serde.deserialize_type_proto_for_type(found) or value.type
        if (shape := ir.serde.deserialize_type_proto_for_shape(found)) is not None:
            dims = [None if _INVENTED_DIMENSION.fullmatch(str(dim)) else dim for dim in shape]
            value.shape = ir.Shape(dims)


def _type_from_schema(node: ir.Node) -> None:
    """ONNX's inference stops at onnxruntime's own operators, whose schemas still tie types."""
    schema = runtime_schemas().get((node.domain, node.op_type))
    if schema is None or is_op(node, "If", "Loop", "Scan"):
        return
    bound = {
        formal.typeStr: value.type
        for formal, value in zip(schema.inputs, node.inputs, strict=False)
        if value is not None and value.type is not None
    }
    for index, value in enumerate(node.outputs):
        formal = schema.outputs[min(index, len(schema.outputs) - 1)]
        if value.type is not None:
            continue
        if is_op(node, "Cast"):
            value.dtype = ir.DataType(node.attributes["to"].as_int())
        elif isinstance(tied := bound.get(formal.typeStr), ir.TensorType):
            value.dtype = tied.dtype
        elif len(formal.types) == 1 and (only := re.match(r"tensor\((\w+)", min(formal.types))):
            value.dtype = ir.DataType[only[1].upper()]
