"""Add nodes and constants to a model, under names that nothing else in it has."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx_ir as ir
import xxhash
from numpy.typing import ArrayLike

MICROSOFT = "com.microsoft"

_SHARED_FROM = 256  # elements; onnxruntime rewrites small constants in place, so each has one user


class Builder:
    """Appends to the graph that is being rebuilt."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.graph = model.graph
        self._taken: set[str | None] = set()
        self._repeats: Counter[str] = Counter()
        self._shared: dict[tuple[object, ...], ir.Value] = {}
        for graph in model.graphs():
            self._taken.update(graph.initializers, (value.name for value in graph.inputs))
            for node in graph:
                self._taken.update((node.name, *(value.name for value in node.outputs)))

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._repeats[stem] += 1
            name = f"{stem}_{self._repeats[stem]}"
        self._taken.add(name)
        return name

    @contextmanager
    def rebuilding(self, graph: ir.Graph) -> Iterator[list[ir.Node]]:
        """Take all nodes out of a graph. The caller puts back, in order, those that stay."""
        nodes, outer = list(graph), self.graph
        graph.remove(nodes)
        self.graph = graph
        try:
            yield nodes
        finally:
            self.graph = outer

    def keep(self, node: ir.Node) -> None:
        self.graph.append(node)

    def op(
        self, op_type: str, *inputs: ir.Value | None, out: str, domain: str = "", **attributes: Any
    ) -> ir.Value:
        """Append a node with one output, named after `out`."""
        name = self.fresh(f"{out}_{op_type}")
        node = ir.node(op_type, inputs, attributes, domain=domain, name=name)
        node.outputs[0].name = self.fresh(out)
        if domain:
            self.model.opset_imports.setdefault(domain, 1)
        self.keep(node)
        return node.outputs[0]

    def constant(self, values: ArrayLike, stem: str) -> ir.Value:
        """An initializer. Large ones with equal contents are stored once."""
        array = np.asarray(values, order="C")
        key = None
        if array.size >= _SHARED_FROM:
            digest = xxhash.xxh3_128_digest(array.reshape(-1).view(np.uint8).data)
            key = (id(self.graph), array.dtype, array.shape, digest)
            if key in self._shared:
                return self._shared[key]
        name = self.fresh(stem)
        tensor = ir.Tensor(array, name=name)
        value = ir.val(name, tensor.dtype, tensor.shape, const_value=tensor)
        self.graph.register_initializer(value)
        if key:
            self._shared[key] = value
        return value

    def take_name(self, old: ir.Value, new: ir.Value) -> None:
        """Give `new` the name, type and description under which callers know `old`."""
        name, old.name = old.name, self.fresh(f"{old.name}_float")
        new.name, new.type, new.shape, new.doc_string = name, old.type, old.shape, old.doc_string
        new.metadata_props.update(old.metadata_props)

    def substitute(self, old: ir.Value, new: ir.Value) -> None:
        """Put `new` wherever `old` is read or returned."""
        self.take_name(old, new)
        old.replace_all_uses_with(new, replace_graph_outputs=True)


def subgraphs(node: ir.Node) -> list[ir.Graph]:
    attributes = node.attributes.values()
    return [found.as_graph() for found in attributes if found.type == ir.AttributeType.GRAPH]


def detach(node: ir.Node) -> None:
    """Stop a node that is gone from counting as a reader of its inputs."""
    for index in range(len(node.inputs)):
        node.replace_input_with(index, None)
    for graph in subgraphs(node):
        for inner in graph:
            detach(inner)


def remove_unused(graph: ir.Graph) -> None:
    for node in reversed(graph):
        if any(value.uses() or value.is_graph_output() for value in node.outputs):
            for inner in subgraphs(node):
                remove_unused(inner)
        else:
            detach(node)
            graph.remove(node)
    for name, value in list(graph.initializers.items()):
        if not (value.uses() or value.is_graph_output() or value.is_graph_input()):
            del graph.initializers[name]
