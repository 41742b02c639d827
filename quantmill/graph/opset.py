"""Raise a model's opset in place.

ONNX's converter returns a new graph, drops names and metadata, and changes what Resize
computes. Only a few operators ever changed incompatibly, so they are upgraded here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from quantmill.errors import BadInput
from quantmill.graph.values import (
    Names,
    add_constant,
    all_nodes,
    constant_array,
    input_at,
    scope_of,
    set_input,
)

Upgrade = Callable[[ir.Node, Names], None]


def raise_opset(model: ir.Model, version: int) -> None:
    """Nodes and tensors stay the same objects. `version` is 11 or more; functions are inlined."""
    current = model.opset_imports.get("")
    if current is not None and current >= version:
        return
    due = [row for row in _UPGRADES if (current or version) < row[0] <= version]
    names = Names(model)
    for node in all_nodes(model):
        for _, op_types, upgrade in due:
            if node.op_type in op_types and not node.domain:
                upgrade(node, names)
    model.opset_imports[""] = version
    needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", version)])
    model.ir_version = max(model.ir_version, needed)


def _feed(node: ir.Node, index: int, role: str, array: Any, names: Names) -> None:
    name = names.fresh(f"{node.name}_{role}")
    set_input(node, index, add_constant(scope_of(node), name, array))


def _to_inputs(*attributes: str, dtype: type | None = np.int64, first: int = 1) -> Upgrade:
    """Attributes became inputs, in this order; of the data's own type if `dtype` is None."""

    def upgrade(node: ir.Node, names: Names) -> None:
        data_type = node.inputs[0] and node.inputs[0].dtype
        for index, name in enumerate(attributes, first):
            if (attribute := node.attributes.pop(name, None)) is not None:
                array = np.array(attribute.value, dtype or (data_type or ir.DataType.FLOAT).numpy())
                _feed(node, index, name, array, names)

    return upgrade


def _dropping(name: str) -> Upgrade:
    def upgrade(node: ir.Node, _: Names) -> None:
        node.attributes.pop(name, None)

    return upgrade


def _scatter(node: ir.Node, _: Names) -> None:
    node.op_type = "ScatterElements"


def _refuse(node: ir.Node, _: Names) -> None:
    raise BadInput(
        f"Node {node.name} is an old form of {node.op_type} that cannot be converted. "
        "Export the model with a newer opset."
    )


def _top_k(node: ir.Node, names: Names) -> None:
    _feed(node, 1, "k", np.array([node.attributes.pop("k").as_int()], np.int64), names)


def _before(node: ir.Node, names: Names, op_type: str, *inputs: Any, **attributes: Any) -> ir.Value:
    made = ir.node(op_type, inputs, attributes, name=names.fresh(f"{node.name}_{op_type}"))
    made.outputs[0].name = names.fresh(f"{made.name}_output")
    scope_of(node).insert_before(node, made)
    return made.outputs[0]


def _resize(node: ir.Node, names: Names) -> None:
    """onnxruntime's nearest neighbour rounded down on axes that grow, and up on the others."""
    data, scales = node.inputs
    _feed(node, 1, "roi", np.zeros(0, np.float32), names)
    known = constant_array(scales)
    may_shrink = node.op_type == "Resize" and (known is None or np.any(known < 1))
    grid = {"coordinate_transformation_mode": "asymmetric"}
    if may_shrink and node.attributes.get_string("mode", "nearest") == "nearest":
        one = add_constant(scope_of(node), names.fresh("one"), np.ones((), np.float32))
        down, scales = (_before(node, names, bound, scales, one) for bound in ("Min", "Max"))
        data = _before(
            node, names, "Resize", data, node.inputs[1], down, nearest_mode="ceil", **grid
        )
    node.op_type = "Resize"
    node.resize_inputs(3)
    node.replace_input_with(0, data)
    node.replace_input_with(2, scales)
    for name, value in {**grid, "nearest_mode": "floor"}.items():
        node.attributes.add(ir.AttrString(name, value))


def _softmax(node: ir.Node, names: Names) -> None:
    """It used to span every axis from `axis` on."""
    data = node.inputs[0]
    assert data is not None
    axis = node.attributes.get_int("axis", 1)
    if axis == -1 or (data.shape is not None and all(d == 1 for d in data.shape[axis:][1:])):
        node.attributes.add(ir.AttrInt64("axis", axis))
        return
    shape = _before(node, names, "Shape", data)
    flat = _before(node, names, "Flatten", data, axis=axis)
    rows = _before(node, names, node.op_type, flat, axis=1)
    inner = rows.producer()
    assert inner is not None
    inner.name, node.name = node.name, inner.name  # exclusions know the operator by its name
    node.replace_input_with(0, rows)
    set_input(node, 1, shape)
    node.op_type = "Reshape"
    node.attributes.clear()


def _roi_align(node: ir.Node, _: Names) -> None:
    node.attributes.add(ir.AttrString("coordinate_transformation_mode", "output_half_pixel"))


def _split(node: ir.Node, _: Names) -> None:
    if input_at(node, 1) is None:
        node.attributes.add(ir.AttrInt64("num_outputs", len(node.outputs)))


def _dft(node: ir.Node, names: Names) -> None:
    axis = node.attributes.pop("axis", ir.AttrInt64("axis", 1)).as_int()
    _feed(node, 2, "axis", np.array(axis, np.int64), names)


def _grid_sample(node: ir.Node, _: Names) -> None:
    mode = node.attributes.get_string("mode", "bilinear")
    node.attributes.add(ir.AttrString("mode", mode.removeprefix("bi")))


def _group_norm(node: ir.Node, names: Names) -> None:
    """Its scale and bias used to have one value for each group, not for each channel."""
    shape = node.inputs[0] and node.inputs[0].shape
    channels = shape[1] if shape else None
    for index, role in [(1, "scale"), (2, "bias")]:
        array = constant_array(node.inputs[index])
        if array is None or not isinstance(channels, int):
            _refuse(node, names)
        else:
            _feed(node, index, role, array.repeat(channels // array.size), names)


_REDUCTIONS = {
    f"Reduce{kind}"
    for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
}
# The opset that changed some operators, and the upgrade from the form before. Oldest first.
_UPGRADES: list[tuple[int, set[str], Upgrade]] = [
    (9, {"BatchNormalization"}, _dropping("spatial")),
    (9, {"Scan"}, _refuse),
    (9, {"Upsample"}, _to_inputs("scales", dtype=np.float32)),
    (10, {"Slice"}, _to_inputs("starts", "ends", "axes")),
    (10, {"TopK"}, _top_k),
    (11, {"Clip"}, _to_inputs("min", "max", dtype=None)),
    (11, {"Pad"}, _to_inputs("pads")),
    (11, {"Pad"}, _to_inputs("value", dtype=None, first=2)),
    (11, {"Resize", "Upsample"}, _resize),
    (11, {"Scatter"}, _scatter),
    (12, {"Dropout"}, _dropping("ratio")),
    (13, {"ReduceSum", "Squeeze", "Unsqueeze"}, _to_inputs("axes")),
    (13, {"Split"}, _to_inputs("split")),
    (13, {"Softmax", "LogSoftmax", "Hardmax"}, _softmax),
    (16, {"RoiAlign"}, _roi_align),
    (18, _REDUCTIONS, _to_inputs("axes")),
    (18, {"Split"}, _split),
    (20, {"DFT"}, _dft),
    (20, {"GridSample"}, _grid_sample),
    (21, {"GroupNormalization"}, _group_norm),
]
