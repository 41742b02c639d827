"""Emit nodes in fp16. Inputs and outputs keep their types."""

import numpy as np
import onnx_ir as ir

from quantmill.graph.products import is_float, name_of
from quantmill.graph.values import constant_array
from quantmill.planning.decisions import Halve
from quantmill.rewrite.wiring import Wiring


def emit_node(wiring: Wiring, node: ir.Node, decision: Halve) -> None:
    inputs = []
    for value in node.inputs:
        stays = decision.reason and constant_array(value) is None
        if value is None or not is_float(value) or stays:
            inputs.append(wiring.float_for(value, node))
        else:
            half = _half(wiring, value)
            inputs.append(_cast(wiring, half, ir.DataType.FLOAT) if decision.reason else half)
    wiring.rewire(node, inputs)
    for value in filter(is_float, () if decision.reason else node.outputs):
        wiring.made["half", value] = value
        wiring.define(value, _cast(wiring, value, ir.DataType.FLOAT))  # dropped if none reads it


def _half(wiring: Wiring, value: ir.Value) -> ir.Value:
    key = ("half", value) if ("half", value) in wiring.made else (wiring.graph, "half", value)
    if key not in wiring.made:
        if (array := constant_array(value)) is not None:
            wiring.made[key] = wiring.constant(array.astype(np.float16), f"{value.name}_half")
        else:
            wiring.made[key] = _cast(wiring, value, ir.DataType.FLOAT16)
    half: ir.Value = wiring.made[key]
    return half


def _cast(wiring: Wiring, value: ir.Value, to: ir.DataType) -> ir.Value:
    return wiring.op("Cast", value, to=int(to), out=f"{name_of(value)}_{to.short_name()}")
