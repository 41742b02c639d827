"""Fold Gemm's alpha and beta into its constant operands."""

import numpy as np
import onnx_ir as ir

from quantmill.graph.edits import Edits
from quantmill.graph.values import all_nodes, constant_array, input_at, is_op


def fold_gemm_factors(model: ir.Model, edits: Edits) -> None:
    for node in all_nodes(model):
        if is_op(node, "Gemm") and edits.may_touch(node):
            _fold(node, "alpha", 1, edits)
            _fold(node, "alpha", 0, edits)
            _fold(node, "beta", 2, edits)


def _fold(node: ir.Node, name: str, index: int, edits: Edits) -> None:
    factor, operand = node.attributes.get_float(name, 1.0), input_at(node, index)
    if factor == 1:
        return
    if operand is not None:
        array = constant_array(operand)
        if array is None or array.dtype.kind != "f" or not edits.may_touch(operand):
            return
        with np.errstate(all="ignore"):
            scaled = np.asarray(array * factor)
        if not np.isfinite(scaled).all():
            return
        edits.set_weight(node, index, scaled, f"the {name} of {node.name} was folded into it")
    del node.attributes[name]
