"""Find a catalog's tensors and nodes by the names that users know them by."""

import re
from collections import defaultdict
from collections.abc import Mapping
from fnmatch import translate
from typing import TypeVar

from quantmill.config.recipe import Exclusion
from quantmill.graph.records import Catalog, OriginalNode, OriginalTensor

Item = TypeVar("Item", OriginalNode, OriginalTensor)


class Lookup:
    def __init__(self, catalog: Catalog) -> None:
        self.tensors = catalog.tensors
        self.nodes = {node.name: node for node in catalog.nodes}
        self.producers = {name: node for node in catalog.nodes for name in node.outputs}
        # One name of the file can mean several tensors or nodes, in different subgraphs.
        self.tensors_called = _by_name(self.tensors)
        self.nodes_called = _by_name(self.nodes)

    def readers(self, tensor: str) -> list[tuple[OriginalNode, str]]:
        """The nodes that read a tensor once it is loaded, each with the name it knew it by."""
        found, names, seen = [], [tensor], {tensor}
        for name in names:
            for node in map(self.nodes.__getitem__, self.tensors[name].consumers):
                if node.fate == "removed":
                    onward = [output for output in node.outputs if output and output not in seen]
                    seen.update(onward)
                    names += onward
                elif node.fate != "unused":
                    found.append((node, name))
        return found

    def nodes_named(self, pattern: str) -> set[str]:
        """A tensor stands for the node that makes it; a weight or an input, for its readers."""
        nodes = set(_matching(pattern, self.nodes_called))
        for name in _matching(pattern, self.tensors_called):
            producer = self.producers.get(name)
            if producer is None or self.tensors[name].kind == "weight":
                nodes.update(node.name for node, _ in self.readers(name))
            if producer is not None:
                nodes.add(producer.name)
        return nodes

    def nodes_of_type(self, op_type: str) -> set[str]:
        return {name for name, n in self.nodes.items() if n.op_type.lower() == op_type.lower()}

    def excluded(self, exclusion: Exclusion) -> frozenset[str]:
        """Excluding an If, a Loop, a Scan or a function call excludes all that is inside."""
        groups = [
            *map(self.nodes_named, exclusion.names),
            *map(self.nodes_of_type, exclusion.op_types),
        ]
        nodes = set[str]().union(*groups)
        for node in self.nodes.values():  # parents come first
            if node.parent in nodes:
                nodes.add(node.name)
        return frozenset(nodes)


def _by_name(items: Mapping[str, Item]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name, item in items.items():
        for known_as in filter(None, (name, item.file_name)):
            names[known_as].append(name)
    return dict(names)


def _matching(pattern: str, names: Mapping[str, list[str]]) -> list[str]:
    """A name that exists is never read as a glob, since real names hold brackets."""
    if pattern in names or not any(mark in pattern for mark in "*?["):
        return names.get(pattern, [])
    matches = re.compile(translate(pattern)).match
    return [name for known_as, group in names.items() if matches(known_as) for name in group]
