"""Fold a per-channel scale and shift into the layer before it."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from quantmill.graph.edits import Edits
from quantmill.graph.values import all_nodes, constant_array, input_at, is_op, is_used

_MASK = 1000  # a shift this large hides values, and would swamp the range of the layer

Affine = tuple[NDArray[np.float64], NDArray[np.float64]]  # gain and shift, each (channels,)


def fold_affine(model: ir.Model, edits: Edits) -> None:
    """BatchNormalization folds into convolutions and Gemm; Mul and Add into convolutions."""
    for layer in all_nodes(model):
        if is_op(layer, "Conv", "ConvTranspose", "Gemm"):
            while _fold_next(layer, edits):
                pass


def _fold_next(layer: ir.Node, edits: Edits) -> bool:
    result = layer.outputs[0]
    if result.is_graph_output() or len(result.uses()) != 1:
        return False
    (node,) = result.consumers()
    if node.graph is not layer.graph or not is_op(node, "BatchNormalization", "Mul", "Add"):
        return False
    if not edits.may_touch(layer, node, *layer.inputs[1:], *node.inputs):
        return False
    weight = constant_array(layer.inputs[1])
    bias = constant_array(layer.inputs[2]) if input_at(layer, 2) else np.zeros(())
    if weight is None or bias is None or weight.dtype.kind != "f" or weight.ndim < 2:
        return False
    if any(layer.attributes.get_float(name, 1.0) != 1 for name in ("alpha", "beta")):
        return False
    channel_of = _channel_numbers(layer, weight.shape)
    channels = channel_of.size
    with np.errstate(all="ignore"):
        if is_op(node, "BatchNormalization"):
            affine = _batch_norm(node, channels)
        else:
            affine = None if is_op(layer, "Gemm") else _elementwise(node, channels, weight.ndim)
        if affine is None or bias.shape[-1:] not in ((), (1,), (channels,)):
            return False
        gain, shift = affine
        new_weight = _scaled(weight, gain.astype(weight.dtype)[channel_of])
        new_bias = (bias * gain + shift).astype(weight.dtype)
    if not (np.isfinite(new_weight).all() and np.isfinite(new_bias).all()):
        return False
    reason = f"{node.name} was folded into {layer.name}"
    if not is_op(node, "Add"):
        edits.set_weight(layer, 1, new_weight, reason)
    if input_at(layer, 2) or not is_op(node, "Mul"):
        edits.set_weight(layer, 2, new_bias, reason)
    for value in node.inputs:
        edits.note(value, reason)
    edits.absorb(node, result, reason, "changed")
    return True


def _channel_numbers(layer: ir.Node, shape: tuple[int, ...]) -> NDArray[np.intp]:
    """Output channel numbers, laid out against the weight as (groups, rows, columns, 1)."""
    if is_op(layer, "Conv") or layer.attributes.get_int("transB"):
        return np.arange(shape[0]).reshape(1, -1, 1, 1)
    groups = layer.attributes.get_int("group", 1)
    return np.arange(groups * shape[1]).reshape(groups, 1, -1, 1)


def _scaled(weight: NDArray[Any], gain: NDArray[Any]) -> NDArray[Any]:
    groups = len(gain)
    grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    return np.reshape(grouped * gain, weight.shape)


def _batch_norm(node: ir.Node, channels: int) -> Affine | None:
    if node.attributes.get_int("training_mode", 0) or any(map(is_used, node.outputs[1:])):
        return None
    arrays = [constant_array(value) for value in node.inputs[1:]]
    known = [a.astype(np.float64) for a in arrays if a is not None and a.shape == (channels,)]
    if len(known) != 4:
        return None
    scale, shift, mean, variance = known
    gain = scale / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
    return gain, shift - mean * gain


def _elementwise(node: ir.Node, channels: int, rank: int) -> Affine | None:
    operand = next((a for a in map(constant_array, node.inputs) if a is not None), None)
    if operand is None or operand.ndim > rank:
        return None
    aligned = (1,) * (rank - operand.ndim) + operand.shape
    if operand.size != aligned[1] or operand.size not in (1, channels):
        return None
    values = np.broadcast_to(operand.reshape(-1).astype(np.float64), channels)
    if is_op(node, "Mul"):
        return values, np.zeros(channels)
    return (np.ones(channels), values) if np.all(np.abs(values) < _MASK) else None
