"""Reduce every Gemm with a constant operand to the one form that integer kernels take."""

from collections.abc import Container

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from quantmill.graph.building import Builder
from quantmill.graph.products import is_float, name_of, product_of
from quantmill.graph.values import all_graphs, constant_array, input_at, is_op


def simplify_gemms(model: ir.Model, excluded: Container[str] = ()) -> None:
    """Move `transA`, `alpha` and any bias but a constant vector into nodes of their own.

    What is made for a Gemm is named after it alone. Calibration excludes nothing, so a name that
    depended on other nodes would find another tensor's statistics.
    """

    def is_irregular(node: ir.Node) -> bool:
        return (
            is_op(node, "Gemm")
            and node.name not in excluded
            and is_float(node.inputs[0])
            and any(constant_array(operand) is not None for operand in node.inputs[:2])
            and product_of(node) is None
        )

    graphs = [graph for graph in all_graphs(model) if any(map(is_irregular, graph))]
    builder = Builder(model) if graphs else None
    for graph in graphs:
        assert builder
        with builder.rebuilding(graph) as nodes:
            for node in nodes:
                if is_irregular(node):
                    _spell_out(builder, node)
                else:
                    builder.keep(node)


def _spell_out(builder: Builder, node: ir.Node) -> None:
    def op(op_type: str, *inputs: ir.Value | None) -> ir.Value:
        result = builder.op(op_type, *inputs, out=f"{node.name}_{op_type.lower()}")
        result.dtype = ir.DataType.FLOAT
        return result

    def constant(values: ArrayLike, role: str) -> ir.Value:
        return builder.constant(values, f"{node.name}_{role}", shared=False)

    def scaled(value: ir.Value, attribute: str) -> ir.Value:
        factor = np.float32(node.attributes.get_float(attribute, 1.0))
        return value if factor == 1 else op("Mul", value, constant(factor, attribute))

    left, right, bias = node.inputs[0], node.inputs[1], input_at(node, 2)
    has_weight = constant_array(right) is not None
    if node.attributes.get_int("transA", 0):
        given = constant_array(left)
        left = op("Transpose", left) if given is None else constant(given.T, "transposed")
    transposed = node.attributes.get_int("transB", 0)
    if transposed and not has_weight:
        right = op("Transpose", right)
    result = op("Gemm" if has_weight else "MatMul", left, right)
    product = result.producer()
    assert product is not None
    product.name = name_of(node)
    if transposed and has_weight:
        product.attributes.add(ir.AttrInt64("transB", 1))
    result = scaled(result, "alpha")
    if bias is not None:
        result = op("Add", result, scaled(bias, "beta"))
    builder.substitute(node.outputs[0], result)
    node.resize_inputs(0)
