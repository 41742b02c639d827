"""Decide which nodes run in integers, and which tensors exist only as integers.

A region starts at a product with weights. It takes in what follows as long as that leads to
another product or a pool: a detour through integers towards a float reader only adds rounding.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from quantmill.graph.products import Product, is_float, name_of, readers, sole_reader
from quantmill.graph.values import constant_tensor, is_op
from quantmill.planning.decisions import (
    Clamp,
    Decision,
    FollowInput,
    KeepFloat,
    Multiply,
    Requantize,
    When,
    integer_inputs,
)
from quantmill.planning.rules import decide
from quantmill.planning.rules.pooling import returns_indices
from quantmill.planning.rules.weighted import store_weights
from quantmill.planning.site import STAND_IN, Site
from quantmill.transforms.noise import is_offset

_MIXED_GAINS = 32

Decisions = dict[ir.Node, Decision]


def place(site: Site) -> tuple[Decisions, set[ir.Value]]:
    """Each node's decision, and the tensors that integer nodes produce."""
    wishes = {node: decide(node, site) for node in site.nodes}
    _spare_indices(wishes, site)
    while True:
        decisions, produced = _grow(wishes, site)
        vetoes = {
            node: _demoted(decision, reason, site)
            for node, decision in decisions.items()
            if (reason := _veto(node, decision, decisions, produced, site))
        }
        if not vetoes:
            return decisions, produced
        wishes |= vetoes


def inputs_of(node: ir.Node, decision: Decision) -> list[ir.Value]:
    return [value for index in integer_inputs(decision) if (value := node.inputs[index])]


def range_source(value: ir.Value, decisions: Decisions, site: Site) -> ir.Value:
    """The tensor whose range an output takes: that after a Relu or Clip that alone reads it."""
    while not site.is_pinned(value) and (reader := sole_reader(value)):
        if not isinstance(decisions[reader], Clamp) or reader.inputs[0] is not value:
            break
        value = reader.outputs[0]
    return value


def _grow(wishes: Decisions, site: Site) -> tuple[Decisions, set[ir.Value]]:
    everywhere = site.recipe.placement == "regions"
    possible, _ = _forward(wishes, set(wishes), site)
    useful: set[ir.Node] = set()
    for node in reversed(site.nodes):
        if node in possible and (
            everywhere
            or _is_goal(wishes[node])
            or any(_wants(value, useful, wishes) for value in node.outputs)
        ):
            useful.add(node)
    placed, produced = _forward(wishes, useful, site)
    decisions = {}
    for node, wish in wishes.items():
        if node in placed or not integer_inputs(wish):
            decisions[node] = wish
        elif not site.recipe.is_static:
            decisions[node] = KeepFloat("the recipe quantizes only layers with weights", must=False)
        elif any(value in produced for value in inputs_of(node, wish)):
            decisions[node] = KeepFloat("it leads only to float nodes", must=False)
        else:
            decisions[node] = KeepFloat("its input is float", must=False)
    return decisions, produced


def _forward(
    wishes: Decisions, useful: set[ir.Node], site: Site
) -> tuple[set[ir.Node], set[ir.Value]]:
    placed: set[ir.Node] = set()
    produced: set[ir.Value] = set()
    for node, wish in wishes.items():
        inputs = inputs_of(node, wish)
        if not inputs or not (site.recipe.is_static or isinstance(wish, Multiply)):
            continue
        follows = any(
            value in produced or (site.is_pinned(value) and not constant_tensor(value))
            for value in inputs
        )
        is_fused = isinstance(wish, Clamp) and inputs[0] in produced and sole_reader(inputs[0])
        is_free = bool(is_fused) or not any(map(is_float, node.outputs))
        if (follows and (is_free or node in useful)) or (
            _starts(node, wish, site) and node in useful
        ):
            placed.add(node)
            if _gives_integers(node, wish, useful, wishes, site):
                produced.update(value for value in node.outputs if is_float(value))
    return placed, produced


def _starts(node: ir.Node, wish: Decision, site: Site) -> bool:
    if isinstance(wish, FollowInput):
        is_activation = not constant_tensor(node.inputs[0])
        return site.recipe.force and is_activation and is_float(node.outputs[0])
    return isinstance(wish, Multiply) or (isinstance(wish, Requantize) and wish.when is When.ALWAYS)


def _is_goal(wish: Decision) -> bool:
    match wish:
        case Multiply() | FollowInput(always=True) | Requantize(when=When.AFTER | When.ALWAYS):
            return True
    return False


def _wants(value: ir.Value, useful: set[ir.Node], wishes: Decisions) -> bool:
    return any(
        node in useful and index in integer_inputs(wishes[node]) for node, index in value.uses()
    )


def _gives_integers(
    node: ir.Node, wish: Decision, useful: set[ir.Node], wishes: Decisions, site: Site
) -> bool:
    """Matrix kernels can give float, which is exact, if any reader would need that."""
    if not is_op(node, "Gemm", "MatMul"):
        return True
    output = node.outputs[0]
    if isinstance(wish, Multiply) and wish.product.bias_node:
        return False
    if site.is_pinned(output) or site.recipe.placement == "regions":
        return True
    if site.products_only or output.is_graph_output():
        return False
    return all(r in useful and output in inputs_of(r, wishes[r]) for r in readers(output))


def _veto(
    node: ir.Node, decision: Decision, decisions: Decisions, produced: set[ir.Value], site: Site
) -> str:
    """Why a node that could run in integers should not."""
    if not (isinstance(decision, Multiply | Requantize) and integer_inputs(decision)):
        return ""
    inputs, output = inputs_of(node, decision), node.outputs[0]
    conv = decision.product if isinstance(decision, Multiply) and decision.product.is_conv else None
    if conv and not site.is_pinned(output) and _ends_region(output, decisions, site):
        starts = inputs[0] not in produced and not site.is_pinned(inputs[0])
        if starts and site.products_only and site.has_attention:
            return "it stands alone, and a transformer cannot spare the precision of its output"
        if _has_mixed_gains(conv):
            return "its output channels differ too much in size to share one scale"
        if _has_offsets(range_source(output, decisions, site), site):
            return "its output varies too little beside its offset"
    if any((p := site.pinned_constants.get(value)) and p.axis is not None for value in inputs):
        return "its kernel takes one scale for a constant that an override gives several"
    seen = {value: site.seen(value) for value in inputs if not site.is_pinned(value)}
    if not all(found.is_finite for found in seen.values()):
        return "its input is not always finite"
    if any(not found.width and not constant_tensor(value) for value, found in seen.items()):
        return "calibration saw its input only as zero, or never, so its range is unknown"
    source = range_source(output, decisions, site)
    is_fixed = isinstance(decision, Requantize) and decision.bounds
    if output not in produced or site.is_pinned(source) or is_fixed:
        return ""
    result = site.seen(source)
    if not result.is_finite:
        return "its output is not always finite"
    if not result.width:
        return "calibration saw its output only as zero, so its range is unknown"
    if isinstance(decision, Requantize) and decision.spread and result is not STAND_IN:
        widths = [s.width for v, s in seen.items() if s is not STAND_IN and not constant_tensor(v)]
        is_rounded_next = all(isinstance(decisions[r], Multiply) for r in readers(source))
        if not is_rounded_next and result.width > decision.spread * min(
            widths, default=result.width
        ):
            return "its output's range would erase the smaller of its inputs"
    return ""


def _ends_region(output: ir.Value, decisions: Decisions, site: Site) -> bool:
    after = range_source(output, decisions, site)
    return not any(after in inputs_of(reader, decisions[reader]) for reader in readers(after))


def _has_offsets(output: ir.Value, site: Site) -> bool:
    if site.statistics and (bounds := site.statistics.channels.get(name_of(output))) is not None:
        return is_offset(*bounds)
    values = site.seen(output).distribution()[0].astype(np.float32)
    bin_width = np.abs(values[:1]) / np.float32(128)
    return bool(values.size) and is_offset(np.subtract(values[:1], bin_width), values[-1:])


def _has_mixed_gains(product: Product) -> bool:
    """As when one layer predicts pixels and probabilities."""
    gains = np.abs(product.matrices()).mean(2).ravel()
    return bool(gains.any() and gains.max() > _MIXED_GAINS * np.quantile(gains[gains > 0], 0.25))


def _demoted(decision: Decision, reason: str, site: Site) -> Decision:
    if isinstance(decision, Multiply):
        return store_weights(decision.product, reason, site)
    return KeepFloat(reason)


def _spare_indices(wishes: Decisions, site: Site) -> None:
    """The input of a MaxPool with indices must not have been rounded."""
    for pool in filter(returns_indices, site.nodes):
        for node in _rounding_before(pool, wishes):
            wishes[node] = KeepFloat("rounding would move the indices of the MaxPool after it")


def _rounding_before(pool: ir.Node, wishes: Decisions) -> Iterator[ir.Node]:
    node: ir.Node | None = pool
    while node and (data := node.inputs[0]) and (node := data.producer()):
        if isinstance(wishes[node], Multiply | Requantize):
            yield node
        if not isinstance(wishes[node], FollowInput | Clamp):
            return
