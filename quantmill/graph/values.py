"""Walk graphs, and read and add their constants."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

_WITH_BODIES = {"If", "Loop", "Scan", "SequenceMap"}


def bodies(node: ir.Node) -> Iterator[ir.Graph]:
    if not node.domain and node.op_type not in _WITH_BODIES:
        return  # every walk asks this of every node, and reading attributes is slow
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH and not attribute.is_ref():
            yield attribute.as_graph()
        elif attribute.type == ir.AttributeType.GRAPHS and not attribute.is_ref():
            yield from attribute.as_graphs()


def all_graphs(model: ir.Model) -> list[ir.Graph]:
    """Every scope, each after the one that encloses it."""
    graphs = [model.graph, *(function.graph for function in model.functions.values())]
    for graph in graphs:
        graphs.extend(body for node in graph for body in bodies(node))
    return graphs


def all_nodes(model: ir.Model) -> list[ir.Node]:
    """Every node, each after the producers of its inputs. The graph may change meanwhile."""
    return [node for graph in all_graphs(model) for node in graph]


def all_values(model: ir.Model) -> list[ir.Value]:
    """Every named tensor, those of outer scopes first."""
    values: list[ir.Value] = []
    for graph in all_graphs(model):
        values += [*graph.inputs, *graph.initializers.values()]
        values += [value for node in graph for value in node.outputs if value.name]
    return list(dict.fromkeys(values))


def is_op(node: ir.Node, *op_types: str) -> bool:
    return node.op_type in op_types and not node.domain


def is_used(value: ir.Value) -> bool:
    return value.is_graph_output() or bool(value.uses())


def input_at(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def set_input(node: ir.Node, index: int, value: ir.Value) -> None:
    node.resize_inputs(max(len(node.inputs), index + 1))
    node.replace_input_with(index, value)


def scope_of(node: ir.Node) -> ir.Graph:
    assert isinstance(node.graph, ir.Graph)
    return node.graph


def constant_tensor(value: ir.Value | None) -> ir.TensorProtocol | None:
    if value is None or not value.is_initializer() or value.is_graph_input():
        return None
    return value.const_value


def constant_array(value: ir.Value | None) -> NDArray[Any] | None:
    tensor = constant_tensor(value)
    return None if tensor is None else tensor.numpy()


def add_constant(graph: ir.Graph, name: str, data: NDArray[Any] | ir.TensorProtocol) -> ir.Value:
    tensor = ir.Tensor(data) if isinstance(data, np.ndarray | np.generic) else data
    shape = ir.Shape(tensor.shape.numpy())
    value = ir.Value(name=name, type=ir.TensorType(tensor.dtype), shape=shape, const_value=tensor)
    graph.register_initializer(value)
    return value


class Names:
    """Hands out names that no tensor or node of a model has, in any scope."""

    def __init__(self, model: ir.Model) -> None:
        self._taken = {value.name for value in all_values(model)}
        self._taken.update(node.name for node in all_nodes(model))
        self._last_suffix: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            suffix = self._last_suffix[stem] = self._last_suffix.get(stem, 1) + 1
            name = f"{stem}_{suffix}"
        self._taken.add(name)
        return name
