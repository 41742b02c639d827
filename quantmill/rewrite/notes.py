"""Say how each node of the float graph runs, why, and what its own rounding costs."""

import math

import onnx_ir as ir

from quantmill.calibration.ranges import damage
from quantmill.fitting.layer import Fitted
from quantmill.graph.products import is_float, name_of
from quantmill.graph.records import NodeNote
from quantmill.planning import decisions as decided
from quantmill.planning.plan import Layer, Plan


def take_notes(plan: Plan, fits: dict[Layer, Fitted]) -> dict[ir.Node, NodeNote]:
    """Call this before emitting, which changes the nodes."""
    notes: dict[ir.Node, NodeNote] = {}
    histograms = {plan.forms[v]: seen for v, seen in plan.observed.items() if v in plan.forms}
    for node, decision in plan.decisions.items():
        if node in notes or not any(map(is_float, node.inputs)):
            continue
        precision, reason = _precision(decision)
        layers = [plan.ties.get(node), *(plan.layers.get((node, index)) for index in range(3))]
        note = NodeNote(
            name=name_of(node),
            op_type=node.op_type,
            precision=precision,
            reason=reason,
            weights=sum(math.prod(layer.layout.shape) for layer in layers if layer),
        )
        notes[node] = note
        if not (layer := plan.layers.get((node, 1))) or not (product := layer.product):
            continue
        noise, measured = fits[layer].noise, {}
        form = plan.forms.get(product.data) if precision == "static" else None
        if form and (seen := histograms.get(form)) and (found := damage(seen, form)):
            ends = form.dequantize(form.quantize([-math.inf, math.inf]))
            noise, measured = noise + found[0], {"range": tuple(ends.tolist()), "clipped": found[1]}
        if isinstance(decision, decided.Multiply):
            noise = plan.input_noise.get(product.data, noise)
        sqnr_db = -10 * math.log10(noise) if 0 < noise < math.inf else None
        notes[node] = note.model_copy(update={"sqnr_db": sqnr_db, **measured})
        if add := product.bias_node:
            notes[add] = NodeNote(
                name=name_of(add), op_type="Add", precision=precision, reason=reason
            )
    return notes


def _precision(decision: decided.Decision) -> tuple[str, str]:
    match decision:
        case decided.KeepFloat(reason):
            return "float", reason
        case decided.StoreWeights(reason=reason):
            return "weights", reason
        case decided.Multiply(scaling=scaling):
            return scaling, ""
        case decided.Recur():
            return "per-tensor", ""
        case decided.Halve(reason):
            return "weights" if reason else "fp16", reason
    return "static", ""
