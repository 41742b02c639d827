"""Remove the nodes and initializers that no output depends on."""

import onnx_ir as ir

from quantmill.graph.values import bodies, is_used


def remove_unused(graph: ir.Graph) -> None:
    dead = []
    for node in reversed(graph):
        if any(map(is_used, node.outputs)):
            for body in bodies(node):
                remove_unused(body)
            continue
        dead.append(node)
        for reader in (node, *(inner for body in bodies(node) for inner in body.all_nodes())):
            reader.resize_inputs(0)
    graph.remove(dead)
    for name, value in list(graph.initializers.items()):
        if not (is_used(value) or value.is_graph_input()):
            del graph.initializers[name]
