"""Find the scales and zero points in a quantized model, whichever tool made it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from quantmill.graph.checks import runtime_schemas
from quantmill.graph.values import all_nodes, constant_array, is_op


@dataclass(frozen=True)
class Quantized:
    tensor: ir.Value
    scale: NDArray[Any] | None  # None if it is computed at run time
    zero_point: NDArray[Any] | None
    axis: int | None = None  # if the node states it
    block_size: int | None = None


def quantized_tensors(model: ir.Model) -> list[Quantized]:
    """Constant nodes must have become initializers."""
    found: dict[ir.Value, Quantized] = {}
    for node in all_nodes(model):
        for item in (*_by_schema(node), *_cast_and_scaled(node)):
            found.setdefault(item.tensor, item)
    return list(found.values())


def _by_schema(node: ir.Node) -> Iterator[Quantized]:
    """Schemas call the parameters of an operand `x` `x_scale` and `x_zero_point`."""
    schema = runtime_schemas().get((node.domain, node.op_type))
    if schema is None:
        return
    pairs = [
        *zip(schema.inputs, node.inputs, strict=False),
        *zip(schema.outputs, node.outputs, strict=False),
    ]
    operands = {formal.name.lower(): value for formal, value in pairs if value is not None}
    for role, tensor in operands.items():
        scale, zero_point = (operands.get(f"{role}_{part}") for part in ("scale", "zero_point"))
        if node.op_type == "MatMulNBits" and role == "b":
            scale = operands.get("scales")
        if scale or zero_point:
            scales = constant_array(scale)
            is_sliced = scales is not None and scales.size > 1
            is_linear = node.op_type in ("QuantizeLinear", "DequantizeLinear")
            axis = node.attributes.get_int("axis", 1) if is_sliced and is_linear else None
            block_size = node.attributes.get_int("block_size") or None
            yield Quantized(tensor, scales, constant_array(zero_point), axis, block_size)


def _cast_and_scaled(node: ir.Node) -> Iterator[Quantized]:
    """Weights that are only stored in integers stand behind a Cast and a Mul."""
    factor = node.inputs[0] if is_op(node, "Mul") else None
    cast = factor.producer() if factor is not None else None
    stored = cast.inputs[0] if cast is not None and is_op(cast, "Cast") else None
    if stored and stored.is_initializer() and stored.dtype and stored.dtype.bitwidth <= 8:
        yield Quantized(stored, constant_array(node.inputs[1]), None)
