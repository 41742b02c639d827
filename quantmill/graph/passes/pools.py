"""Drop AveragePool attributes that change nothing in float, but break the integer kernel."""

import onnx_ir as ir

from quantmill.graph.values import all_nodes, is_op


def clean_average_pools(model: ir.Model) -> None:
    for node in all_nodes(model):
        if not is_op(node, "AveragePool"):
            continue
        attributes = node.attributes
        if all(step == 1 for step in attributes.get_ints("dilations", ())):
            attributes.pop("dilations", None)
        automatic = attributes.get_string("auto_pad", "NOTSET").startswith("SAME")
        if not automatic and not any(attributes.get_ints("pads", ())):
            attributes.pop("count_include_pad", None)
