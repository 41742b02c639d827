"""Rebuild a float model as its plan says."""

from collections.abc import Container

import numpy as np
import onnx_ir as ir

from quantmill.config.recipe import Recipe
from quantmill.fitting.layer import Fitted
from quantmill.graph.opset import raise_opset
from quantmill.graph.passes.unused import remove_unused
from quantmill.graph.values import all_nodes, bodies, scope_of
from quantmill.planning import decisions as decided
from quantmill.planning.plan import Layer, Plan
from quantmill.rewrite import half, runtime, static, stored
from quantmill.rewrite.floats import emit_float
from quantmill.rewrite.lowering import is_simulated, lower
from quantmill.rewrite.wiring import Wiring
from quantmill.transforms.smoothing import Affine

_AS_IT_IS = decided.KeepFloat("raising the opset added it")


def emit(
    model: ir.Model,
    plan: Plan,
    fits: dict[Layer, Fitted],
    recipe: Recipe,
    nameless: Container[str | None],
) -> set[ir.Node]:
    """Change `model` in place. Returns the nodes that onnxruntime can only simulate in float."""
    wiring = Wiring(model, plan, fits, recipe)
    if any(getattr(decision, "scaling", "") == "per-token" for decision in plan.decisions.values()):
        # Now, as the new nodes are written in the newer form.
        raise_opset(model, 18 if wiring.standard else 21)
    _fold_smoothing(wiring)
    absorbed = {
        decision.product.bias_node
        for decision in plan.decisions.values()
        if isinstance(decision, decided.Multiply | decided.StoreWeights) and decision.product
    }
    _emit_graph(wiring, model.graph, absorbed)
    simulated = {group.node for group in wiring.groups if is_simulated(group)}
    for node in plan.decisions:
        node.name = None if node.name in nameless else node.name
    if not wiring.standard:
        lower(wiring, wiring.groups)
    remove_unused(model.graph)
    raise_opset(model, wiring.opset)
    for node in all_nodes(model):
        for value in node.outputs:
            if not value.is_graph_output():
                # Stated shapes make onnxruntime choose fusions that are slower than their parts.
                value.type, value.shape = None, None
    return simulated


def _fold_smoothing(wiring: Wiring) -> None:
    for smoothing in wiring.plan.smoothing.values():
        if isinstance(source := smoothing.source, Affine):
            for place, shift in ((source.scale, 0), (source.shift, smoothing.shift)):
                if place:
                    node, index = place
                    old = node.inputs[index]
                    assert old is not None and old.const_value is not None
                    values = ((old.const_value.numpy() - shift) / smoothing.scale).astype(
                        np.float32
                    )
                    wiring.graph = scope_of(node)
                    node.replace_input_with(index, wiring.constant(values, f"{old.name}_smoothed"))


def _emit_graph(wiring: Wiring, graph: ir.Graph, absorbed: set[ir.Node | None]) -> None:
    with wiring.rebuilding(graph) as nodes:
        for value in graph.inputs:
            wiring.define(value)
        for node in nodes:
            for body in bodies(node):
                _emit_graph(wiring, body, absorbed)
            if node not in absorbed:
                _emit_node(wiring, node)
        for node in nodes:
            if node.graph is None:
                node.resize_inputs(0)  # so that it no longer counts as a reader
        results = {old: wiring.float_for(old, None) for old in graph.outputs}
        named: set[ir.Value] = set()
        for old, new in results.items():
            if new is None or old.is_graph_input():
                results[old] = old
            elif old in wiring.plan.rounded or old in wiring.plan.pinned_constants:
                # A Clip that changes nothing leaves two outputs with one integer form.
                results[old] = wiring.as_output(old, wiring.fence(new) if new in named else new)
                named.add(new)
        graph.outputs[:] = [results[old] or old for old in graph.outputs]


def _emit_node(wiring: Wiring, node: ir.Node) -> None:
    match decision := wiring.plan.decisions.get(node, _AS_IT_IS):
        case decided.KeepFloat():
            emit_float(wiring, node, {})
        case decided.Multiply(product, "static"):
            static.emit_product(wiring, product)
        case decided.Multiply(product, scaling):
            runtime.emit_product(wiring, product, per_token=scaling == "per-token")
        case decided.StoreWeights():
            stored.emit_node(wiring, node, decision)
        case decided.Recur():
            runtime.emit_lstm(wiring, node)
        case decided.Halve():
            half.emit_node(wiring, node, decision)
        case _:
            static.emit_node(wiring, node, decision)
