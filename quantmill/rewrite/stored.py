"""Emit nodes that compute in float from weights that are stored as integers."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from quantmill.graph.building import MICROSOFT
from quantmill.graph.products import Product, name_of
from quantmill.graph.values import is_op
from quantmill.numerics.types import NumberType
from quantmill.planning.decisions import StoreWeights
from quantmill.rewrite.floats import emit_float
from quantmill.rewrite.weights import (
    Weights,
    add_bias,
    store_bias,
    store_codes,
    store_twin,
    weights_of,
)
from quantmill.rewrite.wiring import Wiring

_KERNEL_BLOCKS = (16, 32, 64, 128, 256)


def emit_node(wiring: Wiring, node: ir.Node, decision: StoreWeights) -> None:
    if is_op(node, "Gather"):
        _emit_lookup(wiring, node)
        return
    fitted = {i: weights_of(wiring, wiring.plan.layers[node, i]) for i in decision.layouts}
    product = decision.product
    if product and _has_block_kernel(wiring, fitted[1]):
        _emit_blocks(wiring, product, fitted[1])
        return
    replaced = {index: _restored(wiring, weights) for index, weights in fitted.items()}
    if product and not is_op(node, "MatMul") and (bias := store_bias(wiring, fitted[1])):
        replaced[2] = bias
    if product and is_op(node, "MatMul") and fitted[1].bias is not None:
        emit_float(wiring, node, replaced, define=False)
        result = add_bias(wiring, fitted[1], node.outputs[0])
        wiring.exposed.update([result] if node.outputs[0] in wiring.exposed else [])
        wiring.define(product.output, result)
    else:
        emit_float(wiring, node, replaced)


def _restored(wiring: Wiring, weights: Weights) -> ir.Value:
    """onnxruntime folds Cast and Mul when it loads, but runs DequantizeLinear on every call."""
    layout = weights.layer.layout
    if weights.type is not NumberType.INT8 or weights.layer.format.block_size:
        return wiring.dequantize(store_twin(wiring, weights, layout.axis))
    scale = weights.scale.reshape(layout.channel_shape)
    codes = store_codes(wiring, weights, layout.axis)
    steps = wiring.op("Cast", codes, to=int(ir.DataType.FLOAT), out=f"{weights.stem}_steps")
    scales = wiring.constant(scale, f"{weights.stem}_scale")
    return wiring.op("Mul", steps, scales, out=f"{weights.stem}_restored")


def _emit_lookup(wiring: Wiring, node: ir.Node) -> None:
    """Only the rows that are looked up become floats."""
    layer = wiring.plan.ties.get(node) or wiring.plan.layers[node, 0]
    weights, op, stem = weights_of(wiring, layer), wiring.op, name_of(node.outputs[0])
    indices = wiring.float_for(node.inputs[1], node)
    rows = op("Gather", store_codes(wiring, weights, 0), indices, out=f"{stem}_codes")
    table = wiring.constant(weights.scale, f"{weights.stem}_scale")
    steps = op("Cast", rows, to=int(ir.DataType.FLOAT), out=f"{stem}_steps")
    result = op(
        "Mul", steps, op("Gather", table, indices, out=f"{stem}_scales"), out=f"{stem}_rows"
    )
    if layer.smoothing:
        result = wiring.rotated(result) if layer.smoothing.rotates else result
        undoing = wiring.constant(1 / layer.smoothing.scale, f"{weights.stem}_smoothing")
        result = op("Mul", result, undoing, out=f"{stem}_rows")
    wiring.define(node.outputs[0], result)


def _has_block_kernel(wiring: Wiring, weights: Weights) -> bool:
    is_4_bit = weights.type.bits == 4
    return is_4_bit and weights.layer.format.block_size in _KERNEL_BLOCKS and not wiring.standard


def _emit_blocks(wiring: Wiring, product: Product, weights: Weights) -> None:
    layout, size, stem = product.layout, weights.layer.format.block_size, weights.stem
    offset = 8 if weights.type.signed else 0
    codes = _packed(weights.matrix.astype(np.int8) + offset, size)
    result = wiring.op(
        "MatMulNBits",
        wiring.float_for(product.data, product.node),
        wiring.constant(codes.reshape(layout.channels, -1, size // 2), f"{stem}_quantized"),
        wiring.constant(weights.scale, f"{stem}_scale"),
        wiring.constant(_packed(weights.zero + offset, 2), f"{stem}_zero_point"),
        None,
        store_bias(wiring, weights),
        out=f"{product.output.name}_product",
        domain=MICROSOFT,
        K=layout.depth,
        N=layout.channels,
        bits=4,
        block_size=size,
        accuracy_level=4,  # inputs in int8 blocks, whose error is small beside that of 4 bits
    )
    wiring.define(product.output, result)


def _packed(nibbles: NDArray[Any], multiple: int) -> NDArray[np.uint8]:
    """Two to a byte, low one first, after padding each row to a multiple."""
    padded = np.pad(nibbles.astype(np.uint8), [(0, 0), (0, -nibbles.shape[1] % multiple)])
    return np.asarray(padded[:, ::2] | padded[:, 1::2] << 4, np.uint8)
