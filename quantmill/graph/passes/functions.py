"""Inline local functions."""

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from quantmill.graph.records import OriginalNode
from quantmill.graph.values import Names, all_nodes

CALL = "quantmill.call"  # the key in `node.meta` of the call that a node was inlined from


def inline_functions(model: ir.Model) -> list[OriginalNode]:
    """Returns the calls that it replaced, so that an exclusion can still name them."""
    if not model.functions:
        return []
    names, calls = Names(model), []
    for node in model.graph.all_nodes():
        if node.op_identifier() in model.functions:
            # The inliner copies a call's metadata to the nodes that replace it.
            name = node.metadata_props[CALL] = node.name or names.fresh(node.op_type)
            calls.append(
                OriginalNode(name=name, op_type=node.op_type, inputs=(), outputs=(), fate="removed")
            )
    for function in model.functions.values():
        # A valid model's versions may differ only where they mean the same operators.
        function.opset_imports.update(model.opset_imports)
    InlinePass()(model)
    model.functions.clear()
    for node in all_nodes(model):
        node.meta[CALL] = node.metadata_props.pop(CALL, "")
    return calls
