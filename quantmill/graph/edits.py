"""The edits that normalising passes make, each with a note for the catalog."""

from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from quantmill.graph.records import Fate
from quantmill.graph.values import Names, add_constant, input_at, scope_of, set_input


@dataclass
class Edits:
    names: Names
    keep: frozenset[str]  # tensors and nodes that no fold may touch
    tensor_fates: dict[str | None, tuple[Fate, str]] = field(default_factory=dict)
    node_fates: dict[str | None, Fate] = field(default_factory=dict)
    twins: dict[str, str] = field(default_factory=dict)  # fp16 input or output -> float32 form
    successors: dict[ir.Value, ir.Value] = field(default_factory=dict)  # old weight -> new

    def may_touch(self, *items: ir.Node | ir.Value | None) -> bool:
        return not any(item is not None and item.name in self.keep for item in items)

    def note(self, value: ir.Value | None, reason: str, fate: Fate = "changed") -> None:
        if value is not None:
            self.tensor_fates.setdefault(value.name, (fate, reason))

    def remove(self, node: ir.Node, fate: Fate = "removed") -> None:
        self.node_fates[node.name] = fate
        node.resize_inputs(0)
        scope_of(node).remove(node)

    def absorb(self, node: ir.Node, data: ir.Value, reason: str, fate: Fate = "removed") -> None:
        """Remove a node, and let its input `data` take over the name and uses of its output."""
        result = node.outputs[0]
        self.note(data, reason)
        result.replace_all_uses_with(data, replace_graph_outputs=True)
        self.remove(node, fate)
        data.name, data.doc_string = result.name, result.doc_string
        if data.is_graph_output():
            data.type, data.shape = result.type or data.type, result.shape

    def set_weight(self, node: ir.Node, index: int, array: NDArray[Any], reason: str) -> None:
        """Give one node a new constant input; other readers of the old one keep it."""
        old = input_at(node, index)
        name = self.names.fresh(f"{old.name}_folded" if old else f"{node.name}_bias")
        new = add_constant(scope_of(node), name, array)
        set_input(node, index, new)
        self.note(old, reason)
        self.node_fates[node.name] = "changed"
        if old is not None:
            self.successors.setdefault(old, new)

    def restore_names(self) -> None:
        """Let each folded weight take the name of the one it replaced, if that is gone."""
        for old, new in reversed(self.successors.items()):
            while not new.is_initializer() and new in self.successors:
                new = self.successors[new]
            if new.is_initializer() and not old.is_initializer():
                new.name = old.name
