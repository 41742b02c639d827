"""Make every stated constant a plain initializer."""

import numpy as np
import onnx_ir as ir

from quantmill.graph.edits import Edits
from quantmill.graph.values import add_constant, all_nodes, is_op, scope_of, set_input

_LITERAL_TYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


def lift_constants(model: ir.Model, edits: Edits) -> None:
    required = [value for value in model.graph.inputs if not value.is_initializer()]
    model.graph.inputs.clear()
    model.graph.inputs.extend(required)
    for value in model.graph.initializers.values():
        if value.const_value is not None and not value.is_graph_output():
            value.shape = ir.Shape(value.const_value.shape.numpy())
    model.ir_version = max(model.ir_version, 4)  # before that, initializers had to be inputs
    for node in all_nodes(model):
        if is_op(node, "Constant") and (tensor := _stated_tensor(node)) is not None:
            replace_with_constants(node, [tensor], edits)


def replace_with_constants(node: ir.Node, tensors: list[ir.TensorProtocol], edits: Edits) -> None:
    """Only a node with one output may produce an output of its graph."""
    graph = scope_of(node)
    if node.outputs[0].is_graph_output():
        name = edits.names.fresh(f"{node.outputs[0].name}_value")
        node.op_type = "Identity"
        node.attributes.clear()
        node.resize_inputs(0)
        set_input(node, 0, add_constant(graph, name, tensors[0]))
        return
    edits.remove(node)
    for value, tensor in zip(node.outputs, tensors, strict=True):
        constant = add_constant(graph, value.name or edits.names.fresh("unused"), tensor)
        constant.meta.update(value.meta)
        value.replace_all_uses_with(constant)


def _stated_tensor(node: ir.Node) -> ir.TensorProtocol | None:
    for name, attribute in node.attributes.items():
        if name == "value":
            return attribute.as_tensor()
        if name in _LITERAL_TYPES:
            return ir.Tensor(np.array(attribute.value, _LITERAL_TYPES[name]))
    return None
