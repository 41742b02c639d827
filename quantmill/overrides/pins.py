"""What a validated recipe shields from quantization, and from the folds of loading."""

from quantmill.config.recipe import Recipe
from quantmill.graph.records import Catalog
from quantmill.overrides.lookup import Lookup


def excluded_nodes(recipe: Recipe, catalog: Catalog) -> frozenset[str]:
    if not (recipe.exclude.names or recipe.exclude.op_types):
        return frozenset()
    return Lookup(catalog).excluded(recipe.exclude)


def pinned_names(recipe: Recipe, catalog: Catalog) -> tuple[str, ...]:
    """The `keep` to load the model with: nothing, unless a fold touched what the recipe names."""
    tensors = recipe.overrides if isinstance(recipe.overrides, dict) else {}
    receivers = {
        node
        for entries in tensors.values()
        for node in entries[0].get("convert", {}).get("recv_nodes", ())
    }
    excluded = excluded_nodes(recipe, catalog)
    nodes = [
        node.name
        for node in catalog.nodes
        if (node.fate == "changed" and node.name in excluded)
        or (node.fate == "removed" and node.name in receivers)
    ]
    if nodes or any(catalog.tensors[name].fate != "kept" for name in tensors):
        # Undoing one fold can allow another, so every overridden tensor is named.
        return tuple(sorted({*nodes, *tensors}))
    return ()
