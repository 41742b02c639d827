"""Emit products whose input scales are computed at run time."""

from typing import Any

import numpy as np
import onnx_ir as ir

from quantmill.graph.building import MICROSOFT
from quantmill.graph.products import Product, name_of
from quantmill.graph.values import input_at
from quantmill.numerics.params import QuantParams
from quantmill.numerics.types import NumberType
from quantmill.rewrite.weights import add_bias, store_bias, store_codes, store_twin, weights_of
from quantmill.rewrite.wiring import Wiring
from quantmill.transforms.noise import RowScaling

Quantized = tuple[ir.Value, ir.Value, ir.Value]  # codes, scale, zero point


def emit_product(wiring: Wiring, product: Product, per_token: bool) -> None:
    weights = weights_of(wiring, wiring.plan.layers[product.node, 1])
    key = (wiring.graph, per_token, product.data)
    if key not in wiring.made:  # Q, K and V share one quantization
        wiring.made[key] = (_by_rows if per_token else _as_a_whole)(wiring, product)
    codes, scale, zero_point = wiring.made[key]
    stem, params = f"{product.output.name}_product", weights.params(1)
    if wiring.standard:
        fixed = wiring.scalar(1, "unit") if per_token else scale
        data = wiring.op("DequantizeLinear", codes, fixed, zero_point, out=f"{stem}_data")
        result = wiring.op(
            "MatMul", data, wiring.dequantize(store_twin(wiring, weights, 1)), out=stem
        )
        main = result.producer()
        if per_token:
            result = wiring.op("Mul", result, scale, out=f"{stem}_scaled")
        result = add_bias(wiring, weights, result)
    else:
        # The kernel adds its bias before it applies a scale for each row, which is wrong.
        bias = None if per_token else store_bias(wiring, weights)
        inputs = [codes, store_codes(wiring, weights, 1), scale]
        inputs += wiring.constant(params.scale, f"{weights.stem}_scale"), zero_point
        inputs += [wiring.constant(params.zero_point, f"{weights.stem}_zero_point", shared=False)]
        result = wiring.op("MatMulIntegerToFloat", *inputs, bias, out=stem, domain=MICROSOFT)
        main = result.producer()
        result = add_bias(wiring, weights, result) if per_token else result
    assert main is not None
    main.name = wiring.fresh(f"{product.node.name}_quant")
    wiring.define(product.output, result)


def _data(wiring: Wiring, product: Product) -> ir.Value:
    is_rounded = product.data in wiring.plan.rounded and product.data not in wiring.plan.smoothing
    data = wiring.float_for(product.data, product.node) if is_rounded else None
    data, smoothing = data or wiring.smoothed(product.data), wiring.plan.smoothing.get(product.data)
    return wiring.rotated(data) if smoothing and smoothing.rotates else data


def _as_a_whole(wiring: Wiring, product: Product) -> Quantized:
    data = _data(wiring, product)
    node = ir.node("DynamicQuantizeLinear", [data], num_outputs=3)
    node.name = wiring.fresh(f"{data.name}_QuantizeLinear")
    for value, role in zip(node.outputs, ("quantized", "scale", "zero_point"), strict=True):
        value.name = wiring.fresh(f"{data.name}_{role}")
    wiring.keep(node)
    return node.outputs[0], node.outputs[1], node.outputs[2]


def _by_rows(wiring: Wiring, product: Product) -> Quantized:
    """A scale for each row, which also makes a row's result independent of its batch."""
    data, op = _data(wiring, product), wiring.op
    rule, stem = wiring.plan.row_scaling.get(product.data, RowScaling()), name_of(data)
    last = wiring.constant(np.array([-1]), "last_axis")
    peak = op("ReduceMax", data, last, out=f"{stem}_highest")
    if rule.two_sided:  # two reductions read the tensor faster than Abs copies it
        lowest = op("ReduceMin", data, last, out=f"{stem}_lowest")
        peak = op("Max", peak, op("Neg", lowest, out=f"{stem}_deepest"), out=f"{stem}_peak")
    step = op("Mul", peak, wiring.scalar(1 / (255 - rule.zero_point), "step"), out=f"{stem}_step")
    scale = op("Max", step, wiring.scalar(rule.floor, "floor"), out=f"{stem}_scale")
    zero_point = wiring.constant(np.uint8(rule.zero_point), f"{stem}_zero_point")
    if wiring.standard:  # few other runtimes have blocked QuantizeLinear
        unit = QuantParams(NumberType.UINT8, np.ones((), np.float32), np.asarray(rule.zero_point))
        steps = op("Div", data, scale, out=f"{stem}_steps")
        return wiring.quantize(steps, unit, stem).codes, scale, zero_point
    zeros = op("Expand", zero_point, op("Shape", scale, out=f"{stem}_rows"), out=f"{stem}_zeros")
    layout: dict[str, Any] = {"axis": -1, "block_size": product.layout.depth}
    codes = op("QuantizeLinear", data, scale, zeros, out=f"{stem}_quantized", **layout)
    return codes, scale, zero_point


def emit_lstm(wiring: Wiring, node: ir.Node) -> None:
    inputs = [wiring.float_for(input_at(node, index), node) for index in range(8)]
    for index in (1, 2):
        weights = weights_of(wiring, wiring.plan.layers[node, index])
        scale = weights.scale.reshape(weights.codes.shape[:2])
        inputs[index] = wiring.constant(weights.codes.swapaxes(1, 2), f"{weights.stem}_quantized")
        inputs.append(wiring.constant(scale, f"{weights.stem}_scale"))
        inputs.append(wiring.constant(np.zeros_like(scale, np.int8), f"{weights.stem}_zero_point"))
    node.domain, node.op_type = MICROSOFT, "DynamicQuantizeLSTM"
    node.name = wiring.fresh(f"{node.name}_quant")
    node.attributes.pop("layout", None)
    wiring.model.opset_imports.setdefault(MICROSOFT, 1)
    wiring.rewire(node, inputs)
    for value in node.outputs:
        wiring.define(value)
