"""Name every node, and make names unique across scopes."""

from collections.abc import Sequence

import onnx_ir as ir

from quantmill.graph.values import Names, all_nodes, all_values

FILE_NAME = "quantmill.file_name"  # the key in `.meta` of a name that had to be replaced


def make_names_unique(model: ir.Model, names: Names) -> None:
    """The outermost holder of a name keeps it, so inputs and outputs never change."""
    _rename_repeats(all_values(model), names)
    nodes = all_nodes(model)
    for node in nodes:
        if not node.name:
            node.name, node.meta[FILE_NAME] = names.fresh(node.op_type), ""
    _rename_repeats(nodes, names)


def _rename_repeats(items: Sequence[ir.Node | ir.Value], names: Names) -> None:
    seen = set()
    for item in items:
        if item.name in seen:
            item.meta[FILE_NAME] = item.name
            item.name = names.fresh(item.name or "")
        seen.add(item.name)
