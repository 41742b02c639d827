"""Emit nodes with static parameters, in QDQ form."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from quantmill.errors import BadInput
from quantmill.graph.products import Product, name_of
from quantmill.graph.values import is_op
from quantmill.numerics.params import QuantParams
from quantmill.numerics.types import NumberType
from quantmill.planning.decisions import Clamp, FollowInput, Requantize, Rescale, integer_inputs
from quantmill.rewrite.gates import balanced_sigmoid, hard_gate, rescale_channels
from quantmill.rewrite.weights import Weights, add_bias, store_twin, weights_of
from quantmill.rewrite.wiring import Twin, Wiring, breaks_fusion

_LARGEST_BIAS = 2**30  # the other half of int32 is for the sum of products


def emit_product(wiring: Wiring, product: Product) -> None:
    node = product.node
    data = wiring.twin_for(product.data, node)
    weights = weights_of(wiring, wiring.plan.layers[node, 1])
    inputs, axis = [wiring.dequantize(data)], product.layout.axis
    gives_float = product.output not in wiring.plan.rounded
    if is_op(node, "Gemm") and gives_float and wiring.plan.has_many_rows and not wiring.standard:
        node.op_type, axis = "MatMul", 1  # QGemm takes a quarter longer to give many rows of floats
        node.attributes.clear()
    if weights.bias is not None and not is_op(node, "MatMul"):
        weights, bias = _integer_bias(wiring, weights, data.params)
        inputs.append(wiring.dequantize(bias))
    inputs.insert(1, wiring.dequantize(store_twin(wiring, weights, axis)))
    if breaks_fusion(data.params.type) or weights.type.is_float8:
        inputs = [wiring.fence(value) for value in inputs]
    wiring.rewire(node, inputs)
    if is_op(node, "MatMul") and weights.bias is not None:
        result = add_bias(wiring, weights, node.outputs[0])
        wiring.add_group(node, (), result.producer())
        wiring.define(product.output, result)
    else:
        _define_outputs(wiring, node)


def _is_mistaken_for_quantized(wiring: Wiring, output: ir.Value) -> bool:
    """onnxruntime uses a kernel with float output only if it sees no sign of another."""
    clamps = any(is_op(reader, "Relu", "Clip") for reader in output.consumers())
    return output not in wiring.plan.rounded and (clamps or output in wiring.plan.forms)


def _define_outputs(wiring: Wiring, node: ir.Node) -> None:
    is_product = wiring.standard and is_op(node, "Gemm", "MatMul")
    for value in node.outputs:
        misleads = is_product and _is_mistaken_for_quantized(wiring, value)
        wiring.define(value, wiring.fence(value) if misleads else None)
    wiring.add_group(node, [wiring.twins[v] for v in node.outputs if v in wiring.plan.produced])


def _integer_bias(wiring: Wiring, weights: Weights, data: QuantParams) -> tuple[Weights, Twin]:
    """Kernels add the bias to their sums, so its scale is the input's times the weights'."""
    bias, layer = weights.bias, weights.layer
    assert bias is not None
    least = (np.abs(bias) / _LARGEST_BIAS / data.scale).astype(np.float32)
    overflows = bool((least > weights.scale[:, 0]).any())
    has_kernel = all(t.bits == 8 and not t.is_float8 for t in (data.type, weights.type))
    has_kernel &= not layer.format.block_size
    if overflows and has_kernel and layer.pinned:
        raise BadInput(
            f"The override of {weights.stem} makes its scale so small that its layer's bias "
            f"overflows int32. Give it a scale of at least {least.max():.3g}."
        )
    if overflows and has_kernel:
        weights = weights.coarsened(least)
    own = weights.params(0)
    if has_kernel or not (overflows or own.block_size or own.type.is_float8 or data.type.is_float8):
        scale = np.maximum(own.scale * data.scale, np.finfo(np.float32).tiny)
        params = QuantParams(NumberType.INT32, scale, np.zeros(()), own.axis)
    else:
        scale = np.asarray(np.abs(bias).max() / 2**23 or 1)
        params = QuantParams(NumberType.INT32, scale, np.zeros(()))
    return weights, wiring.stored(params.quantize(bias), params, f"{weights.stem}_bias")


def emit_node(
    wiring: Wiring, node: ir.Node, decision: FollowInput | Clamp | Rescale | Requantize
) -> None:
    twins = {
        index: _operand(wiring, value, node)
        for index in integer_inputs(decision)
        if (value := node.inputs[index])
    }
    first, output = next(iter(twins.values())), node.outputs[0]
    form = wiring.plan.forms.get(output)
    if form and (isinstance(decision, Rescale) or _clips_already(decision, first.params, form)):
        wiring.define(output, twin=replace(first, params=form))
    elif form and is_op(node, "HardSigmoid", "HardSwish"):
        wiring.define(output, twin=hard_gate(wiring, node, first, form))
    elif form and is_op(node, "Sigmoid") and node.inputs[0] in wiring.plan.smoothing:
        wiring.define(output, twin=balanced_sigmoid(wiring, node, first, form))
    elif form and is_op(node, "ReduceMean"):
        twin = wiring.integer_op("GlobalAveragePool", [first], form, name_of(output))
        if not node.attributes.get_int("keepdims", 1):
            twin = wiring.integer_op("Flatten", [twin], form, f"{output.name}_flat")
        wiring.define(output, twin=twin)
    else:
        inputs = [
            wiring.dequantize(twins[index]) if index in twins else wiring.float_for(value, node)
            for index, value in enumerate(node.inputs)
        ]
        wiring.rewire(node, inputs)
        _define_outputs(wiring, node)


def _operand(wiring: Wiring, value: ir.Value, node: ir.Node) -> Twin:
    twin, bridge = wiring.twin_for(value, node), wiring.plan.bridges.get((node, value))
    return rescale_channels(wiring, twin, bridge, f"{twin.stem}_bridged") if bridge else twin


def _clips_already(decision: object, before: QuantParams, after: QuantParams) -> bool:
    if not isinstance(decision, Clamp) or before != after:
        return False
    bounds, ends = after.quantize([decision.low, decision.high]), after.quantize([-np.inf, np.inf])
    return bool((bounds == ends).all())
