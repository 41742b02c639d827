"""Lower QDQ groups to QLinear operators. A group with no kernel for its types stays as it is."""

from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir

from quantmill.graph.building import MICROSOFT, Builder
from quantmill.graph.values import constant_array, input_at, scope_of
from quantmill.numerics.linear import quantize_linear
from quantmill.rewrite.wiring import Group, is_dequantized

Triple = Sequence[ir.Value | None]  # codes, scale, zero point
Inputs = list[ir.Value | None]
Order = Callable[[list[Triple], Triple], Inputs]  # from the operands and the result


def _in_turn(operands: list[Triple], result: Triple) -> Inputs:
    return [*(part for operand in operands for part in operand), *result[1:]]


def _bias_last(operands: list[Triple], result: Triple) -> Inputs:
    return [*_in_turn(operands[:2], result), *(bias[0] for bias in operands[2:])]


def _bias_between(operands: list[Triple], result: Triple) -> Inputs:
    return [*operands[0], *operands[1], operands[2][0] if operands[2:] else None, *result[1:]]


def _result_first(operands: list[Triple], result: Triple) -> Inputs:
    return [*result[1:], *_in_turn(operands, ())]


# Float operator -> the kernel's domain, name and order of inputs.
KERNELS: dict[str, tuple[str, str, Order]] = {
    "Conv": ("", "QLinearConv", _bias_last),
    "MatMul": ("", "QLinearMatMul", _in_turn),
    "Gemm": (MICROSOFT, "QGemm", _bias_between),
    "Concat": (MICROSOFT, "QLinearConcat", _result_first),
    **{
        op_type: (MICROSOFT, f"QLinear{op_type}", _in_turn)
        for op_type in (
            *("Add", "Mul", "Where", "Sigmoid", "LeakyRelu", "Softmax"),
            *("AveragePool", "GlobalAveragePool"),
        )
    },
}
_EIGHT_BITS = (ir.DataType.UINT8, ir.DataType.INT8)


def has_kernel(group: Group) -> bool:
    """Whether onnxruntime can run the group in integers."""
    node = group.node
    operands = [source for value in node.inputs if (source := _dequantizer(value))]
    types = [_type_of(source) for source in operands]
    if node.op_type in ("Conv", "Gemm", "MatMul"):
        if len(operands) < 2 or "block_size" in operands[1].attributes:
            return False
        data, weights = types[:2]
        if weights not in _EIGHT_BITS or (data, weights) == _EIGHT_BITS[::-1]:
            return False
        types = [data]
    elif node.op_type not in KERNELS:
        types = types[:1]
    types += [_type_of(quantizer) for quantizer in group.quantizers]
    return bool(operands) and len(set(types)) == 1 and types[0] in _EIGHT_BITS


def is_simulated(group: Group) -> bool:
    """Whether float arithmetic stands in for an integer kernel."""
    return group.node.op_type in KERNELS and not has_kernel(group)


def lower(builder: Builder, groups: Sequence[Group]) -> None:
    """Leaves the nodes that it replaces unread, to be swept up."""
    for group in filter(has_kernel, groups):
        builder.graph = scope_of(group.node)
        if group.node.op_type in KERNELS:
            _to_kernel(builder, group)
        else:
            _onto_codes(builder, group)


def _to_kernel(builder: Builder, group: Group) -> None:
    node, quantizers = group.node, group.quantizers
    operands = [source.inputs if (source := _dequantizer(v)) else [v] for v in node.inputs if v]
    domain, op_type, order = KERNELS[node.op_type]
    inputs = order(operands, quantizers[0].inputs if quantizers else ())
    attributes: dict[str, Any] = dict(node.attributes)
    if node.op_type == "MatMul" and not quantizers:
        domain, op_type = MICROSOFT, "MatMulIntegerToFloat"
        inputs = [part for pair in zip(*operands, strict=True) for part in pair]
        inputs += group.bias_node.inputs[1:] if group.bias_node else ()
    elif node.op_type == "Gemm":
        attributes.pop("beta", None)
    elif node.op_type == "GlobalAveragePool":
        attributes["channels_last"] = 0
    elif node.op_type == "Softmax":
        attributes = {"axis": -1, **attributes, "opset": builder.model.opset_imports[""]}
    last = quantizers[0] if quantizers else group.bias_node or node
    name = node.name and builder.fresh(f"{node.name}_quant")
    _replace(builder, [last], ir.node(op_type, inputs, attributes, domain=domain, name=name))


def _onto_codes(builder: Builder, group: Group) -> None:
    """A node that moves or picks values works on the codes themselves."""
    node, quantizers = group.node, group.quantizers
    source = _dequantizer(node.inputs[0])
    assert source is not None
    codes, scale, zero_point = source.inputs
    own = [constant_array(scale), constant_array(zero_point)]
    if any(list(map(constant_array, quantizer.inputs[1:])) != own for quantizer in quantizers):
        return
    op_type, inputs = node.op_type, [codes, *node.inputs[1:]]
    if op_type == "Pad":
        inputs[2:3] = [zero_point]
    elif op_type in ("Relu", "Clip"):
        bounds = [input_at(node, 1), input_at(node, 2)]
        limits = [_as_code(builder, bound, *own) for bound in bounds]
        op_type, inputs = "Clip", [codes, *([zero_point] if op_type == "Relu" else limits)]
    name, node.name = node.name, None
    lowered = ir.node(op_type, inputs, node.attributes, name=name, num_outputs=len(quantizers) or 1)
    _replace(builder, quantizers or [node], lowered)


def _as_code(builder: Builder, bound: ir.Value | None, scale: Any, zero: Any) -> ir.Value | None:
    if (value := constant_array(bound)) is None:
        return None
    return builder.constant(quantize_linear(value.reshape(()), scale, zero), "bound")


def _replace(builder: Builder, ends: Sequence[ir.Node], lowered: ir.Node) -> None:
    for end, value in zip(ends, lowered.outputs, strict=True):
        builder.substitute(end.outputs[0], value)
    name = lowered.name
    builder.graph.insert_before(ends[0], lowered)
    lowered.name = name  # the graph names a nameless node
    if lowered.domain:
        builder.model.opset_imports.setdefault(lowered.domain, 1)


def _dequantizer(value: ir.Value | None) -> ir.Node | None:
    return value.producer() if value and is_dequantized(value) else None


def _type_of(node: ir.Node) -> ir.DataType | None:
    return node.inputs[2].dtype if node.inputs[2] else None
