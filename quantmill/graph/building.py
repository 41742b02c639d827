"""Add nodes and constants to a model, under names that nothing else in it has."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx_ir as ir
import xxhash
from numpy.typing import ArrayLike

from quantmill.graph.values import Names, add_constant

MICROSOFT = "com.microsoft"

_SHARED_FROM = 256  # elements; onnxruntime rewrites small constants in place, so each has one user


class Builder:
    """Appends to the graph that is being rebuilt."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.graph = model.graph
        self.fresh = Names(model).fresh
        self._shared: dict[tuple[object, ...], ir.Value] = {}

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

    def rewire(self, node: ir.Node, inputs: Sequence[ir.Value | None]) -> None:
        """Keep a node, with other inputs."""
        node.resize_inputs(len(inputs))
        for index, value in enumerate(inputs):
            node.replace_input_with(index, value)
        self.keep(node)

    def op(
        self, op_type: str, *inputs: ir.Value | None, out: str, domain: str = "", **attributes: Any
    ) -> ir.Value:
        """Append a node with one output, named after `out`."""
        name = self.fresh(f"{out}_{op_type}")
        stated = {key: value for key, value in attributes.items() if value is not None}
        node = ir.node(op_type, inputs, stated, domain=domain, name=name)
        node.outputs[0].name = self.fresh(out)
        if domain:
            self.model.opset_imports.setdefault(domain, 1)
        self.keep(node)
        return node.outputs[0]

    def constant(self, values: ArrayLike, stem: str, *, shared: bool = True) -> ir.Value:
        """An initializer. Large ones with equal contents are stored once."""
        array = np.asarray(values, order="C")
        key = None
        if shared and array.size >= _SHARED_FROM:
            digest = xxhash.xxh3_128_digest(array.reshape(-1).view(np.uint8).data)
            key = (id(self.graph), array.dtype, array.shape, digest)
            if key in self._shared:
                return self._shared[key]
        value = add_constant(self.graph, self.fresh(stem), array)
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
