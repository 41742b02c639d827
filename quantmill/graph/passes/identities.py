"""Remove the nodes that pass their input on unchanged."""

import onnx_ir as ir

from quantmill.graph.edits import Edits
from quantmill.graph.values import all_nodes, constant_array, input_at, is_op, is_used


def remove_identities(model: ir.Model, edits: Edits) -> None:
    """One stays where it alone gives a graph output its name."""
    for node in all_nodes(model):
        data = input_at(node, 0)
        if data is None or not _passes_on(node, data) or not edits.may_touch(node, *node.outputs):
            continue
        result, reason = node.outputs[0], f"{node.name} changes nothing"
        if not result.is_graph_output():
            edits.note(result, reason)
            result.replace_all_uses_with(data)
            edits.remove(node)
        elif (
            data.producer() is not None
            and data.graph is node.graph
            and not data.is_graph_output()
            and edits.may_touch(data)
        ):
            edits.absorb(node, data, reason)


def _passes_on(node: ir.Node, data: ir.Value) -> bool:
    if is_op(node, "Cast"):
        return data.dtype == node.attributes.get_int("to")
    if is_op(node, "Dropout"):
        training = input_at(node, 2)
        mode = False if training is None else constant_array(training)
        return mode is not None and not mode and not any(map(is_used, node.outputs[1:]))
    return is_op(node, "Identity")
