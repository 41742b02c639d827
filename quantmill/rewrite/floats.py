"""Emit nodes that stay in float, so that onnxruntime too leaves them there."""

from collections.abc import Mapping

import onnx_ir as ir

from quantmill.graph.values import input_at, is_op
from quantmill.planning.decisions import KeepFloat
from quantmill.planning.rules.pooling import returns_indices
from quantmill.rewrite.wiring import Wiring, is_dequantized

# What onnxruntime's optimizer moves quantization through, and what it then fuses.
_TRANSPARENT = (
    *("Relu", "Clip", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice"),
    *("MaxPool", "Pad", "Identity"),
)
_FUSED = (
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Mul", "Concat", "Where", "Resize"),
    *("AveragePool", "GlobalAveragePool", "Sigmoid", "LeakyRelu", "Softmax"),
)


def emit_float(
    wiring: Wiring, node: ir.Node, replaced: Mapping[int, ir.Value], *, define: bool = True
) -> None:
    inputs = [wiring.float_for(value, node) for value in node.inputs]
    inputs += [None] * (max(replaced, default=0) + 1 - len(inputs)) if replaced else []
    inputs = [replaced.get(index, value) for index, value in enumerate(inputs)]
    rounded = [v is not None and (is_dequantized(v) or v in wiring.restored) for v in inputs]
    decision = wiring.plan.decisions.get(node)
    if is_op(node, "Gemm", "MatMul", "Conv") and _is_ours(wiring, node, replaced):
        # Two dequantized operands fuse even with no quantizer after them.
        for index in (0, 1):
            value = inputs[index]
            is_pinned = node.inputs[index] in wiring.plan.pinned_constants
            if value and rounded[index] and (rounded[1 - index] or is_pinned):
                inputs[index], rounded[index] = wiring.fence(value), False
    outputs = [value for value in node.outputs if value.name]
    if is_op(node, *_TRANSPARENT):
        wiring.moved.update(outputs)
        if inputs[0] and _was_int8(inputs[0]):
            inputs[0], rounded[0] = wiring.fence(inputs[0]), False
    if is_op(node, *_TRANSPARENT) and rounded[0]:
        wiring.restored.update(outputs)
    must_stay = not isinstance(decision, KeepFloat) or decision.must
    if (
        (is_op(node, *_FUSED) and must_stay and any(rounded))
        or (is_op(node, *_TRANSPARENT) and inputs[0] in wiring.exposed)
        or returns_indices(node)
    ):
        wiring.exposed.update(outputs)
    if is_op(node, "Add"):
        node.op_type = wiring.addition_for(inputs)
    wiring.rewire(node, inputs)
    for value in outputs if define else ():
        wiring.define(value)


def _was_int8(value: ir.Value) -> bool:
    """onnxruntime fails to load what it makes of int8 when it moves that through a node."""
    source = value.producer()
    zero_point = input_at(source, 2) if source and is_dequantized(value) else None
    return zero_point is not None and zero_point.dtype == ir.DataType.INT8


def _is_ours(wiring: Wiring, node: ir.Node, replaced: Mapping[int, ir.Value]) -> bool:
    """Whether we quantized an operand; what the user's model had may fuse as it did."""
    plan = wiring.plan
    return (
        bool(replaced)
        or not all(map(is_dequantized, node.inputs[:2]))
        or any(value in plan.rounded for value in node.inputs)
    )
