"""One rule for each family of operators."""

import onnx_ir as ir

from quantmill.graph.products import is_float
from quantmill.graph.values import is_op
from quantmill.planning.decisions import Decision, KeepFloat
from quantmill.planning.rules import arithmetic, movement, pooling, weighted
from quantmill.planning.rules.registry import RULES
from quantmill.planning.site import Site

__all__ = ["RULES", "arithmetic", "decide", "movement", "pooling", "weighted"]


def decide(node: ir.Node, site: Site) -> Decision:
    if not any(is_float(value) for value in node.inputs):
        return KeepFloat("it reads no float32 tensor", must=False)
    if node.name in site.excluded:
        return KeepFloat("the recipe excludes it")
    if site.recipe.layers.get(node.name or "") == "float":
        return KeepFloat("the recipe's layers keep it in float")
    if is_op(node, "QuantizeLinear", "DequantizeLinear") or _is_quantized_already(node):
        return KeepFloat("it is already quantized")
    if node.domain or node.op_type not in RULES:
        return KeepFloat("onnxruntime has no integer kernel for it")
    return RULES[node.op_type](node, site)


def _is_quantized_already(node: ir.Node) -> bool:
    sources = [value.producer() for value in node.inputs if value and is_float(value)]
    return all(source and source.op_type == "DequantizeLinear" for source in sources) or (
        is_op(node, "Conv", "Gemm", "MatMul")
        and any(source and source.op_type == "DequantizeLinear" for source in sources[1:2])
    )
