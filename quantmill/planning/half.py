"""The fp16 preset: half precision wherever calibration shows that nothing can overflow."""

import onnx_ir as ir

from quantmill.graph.products import is_float, name_of
from quantmill.graph.values import constant_tensor, is_op
from quantmill.planning.decisions import Decision, Halve, KeepFloat
from quantmill.planning.site import Site

_LARGEST = 65504 / 8  # other data may reach further than calibration did
_SMALLEST = 2**-10  # below this, most of a tensor's values would be subnormal
WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Gather", "LSTM", "GRU", "RNN")
# Norms, reductions, Softmax, Exp, Pow and Div keep float32, as their inner values overflow.
_SAFE = (
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "Gather", "Add", "Sub", "Mul", "Concat"),
    *("Relu", "LeakyRelu", "Clip", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish"),
    *("MaxPool", "AveragePool", "GlobalAveragePool"),
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split"),
)


def decide_half(site: Site) -> dict[ir.Node, Decision]:
    decisions: dict[ir.Node, Decision] = {}
    halves: set[ir.Value | None] = set()
    for node in site.nodes:
        decision = decisions[node] = _decide(node, halves, site)
        if isinstance(decision, Halve) and not decision.reason:
            halves.update(node.outputs)
    return decisions


def _decide(node: ir.Node, halves: set[ir.Value | None], site: Site) -> Decision:
    floats = [value for value in node.inputs if value and is_float(value)]
    weights = [value for value in floats if constant_tensor(value)]
    has_weights = is_op(node, *WEIGHTED) and bool(weights)
    if node.name in site.excluded or site.recipe.layers.get(name_of(node)) == "float":
        return KeepFloat("the recipe excludes it")
    if not has_weights and not (is_op(node, *_SAFE) and halves.intersection(floats)):
        return KeepFloat("it is safer in float32, or its input is float32")
    if len(node.outputs) > 1 and is_op(node, "MaxPool"):
        return KeepFloat("rounding creates ties, which would move the indices")
    if not all(_fits(value, site) for value in weights):
        return KeepFloat("its constants do not fit fp16")
    if site.recipe.layers.get(name_of(node)) == "weights" and has_weights:
        return Halve("the recipe's layers store only its weights in fp16")
    if not site.statistics or not is_op(node, *_SAFE):
        return Halve("nothing shows that its values fit fp16")
    if all([_fits(value, site) for value in (*floats, *filter(is_float, node.outputs))]):  # noqa: C419
        return Halve()
    reason = "its values come too near the limits of fp16"
    return Halve(reason) if has_weights else KeepFloat(reason)


def _fits(value: ir.Value, site: Site) -> bool:
    seen = site.seen(value)
    reach = max(-seen.low, seen.high)
    return seen.is_finite and (_SMALLEST < reach < _LARGEST or reach == 0)
