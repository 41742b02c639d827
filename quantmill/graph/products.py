"""Products with weights: Conv, Gemm and MatMul seen as one kind of layer."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from quantmill.graph.layout import Layout
from quantmill.graph.values import input_at, is_op


def is_float(value: ir.Value | None) -> bool:
    return (
        value is not None
        and isinstance(value.type, ir.TensorType)
        and (value.dtype == ir.DataType.FLOAT)
    )


def name_of(named: ir.Value | ir.Node) -> str:
    return named.name or ""


def readers(value: ir.Value) -> list[ir.Node]:
    """The nodes that read a tensor's contents, and not merely its shape."""
    return [node for node in value.consumers() if not is_op(node, "Shape", "Size")]


def sole_reader(value: ir.Value) -> ir.Node | None:
    """The only node that depends on a tensor's contents, which it reads once."""
    uses = [use.node for use in value.uses() if not is_op(use.node, "Shape", "Size")]
    return uses[0] if len(uses) == 1 and not value.is_graph_output() else None


@dataclass(frozen=True, eq=False)
class Product:
    """`output = data · weight + bias`, with a constant weight and bias."""

    node: ir.Node
    data: ir.Value
    weight: ir.Value
    layout: Layout
    bias: ir.Value | None
    bias_node: ir.Node | None = None  # the Add that gives a MatMul its bias

    @property
    def output(self) -> ir.Value:
        return (self.bias_node or self.node).outputs[0]

    @property
    def is_conv(self) -> bool:
        return self.node.op_type == "Conv"

    @property
    def kernel(self) -> tuple[int, ...]:
        return self.layout.shape[2:]

    @property
    def input_channels(self) -> int:
        return self.layout.shape[1] * self.layout.groups if self.is_conv else self.layout.depth

    @property
    def is_depthwise(self) -> bool:
        """onnxruntime has a kernel for these that widens before it adds, and cannot saturate."""
        return 1 < self.layout.groups == self.layout.channels == self.input_channels

    @property
    def dilations(self) -> tuple[int, ...]:
        return tuple(self.node.attributes.get_ints("dilations", [1] * len(self.kernel)))

    @property
    def pads(self) -> tuple[int, ...]:
        """Automatic padding is taken at stride 1, which is near enough for statistics."""
        if self.node.attributes.get_string("auto_pad", "").startswith("SAME"):
            spans = zip(self.kernel, self.dilations, strict=True)
            return tuple((size - 1) * step // 2 + (size + 1) % 2 for size, step in spans) * 2
        return tuple(self.node.attributes.get_ints("pads", [0] * 2 * len(self.kernel)))

    @property
    def input_key(self) -> str:
        """Products with one key read the same rows, and share their statistics."""
        window = f"{self.kernel}{self.dilations}{self.pads}" if self.is_conv else ""
        return f"{self.layout.groups}{window}:{self.data.name}"

    def matrices(self) -> NDArray[np.float32]:
        assert self.weight.const_value is not None
        return self.layout.to_matrices(self.weight.const_value.numpy())

    def spread(self, per_channel: NDArray[Any]) -> NDArray[Any]:
        """One value per input channel -> `[groups, depth]`."""
        grouped = per_channel.reshape(self.layout.groups, -1)
        return np.tile(grouped, self.layout.depth // grouped.shape[1])

    def by_channel(self, per_depth: NDArray[Any]) -> NDArray[Any]:
        """`[groups, n, depth]` -> `[n * kernel taps, input channels]`."""
        groups = self.layout.groups
        split = per_depth.reshape(groups, -1, self.input_channels // groups)
        return split.swapaxes(0, 1).reshape(-1, self.input_channels)


def product_of(node: ir.Node, untouchable: Container[str] = ()) -> Product | None:
    """The node as a product, if it is a regular one.

    An Add is not taken as a MatMul's bias if it, or a tensor between them, is `untouchable`.
    """
    if not is_op(node, "Conv", "Gemm", "MatMul"):
        return None
    data, weight, bias = node.inputs[0], node.inputs[1], input_at(node, 2)
    if data is None or weight is None or weight.const_value is None or data.const_value is not None:
        return None
    shape = tuple(weight.const_value.shape.numpy())
    if not is_float(weight) or 0 in shape or (bias is not None and bias.const_value is None):
        return None
    attributes = node.attributes
    if node.op_type == "Conv":
        order = (0, *range(2, len(shape)), 1)
        layout = Layout(shape, order, groups=attributes.get_int("group", 1))
        return Product(node, data, weight, layout, bias)
    if len(shape) != 2:
        return None
    layout = Layout.along(shape, 0 if attributes.get_int("transB", 0) else 1)
    if node.op_type == "Gemm":
        plain = not attributes.get_int("transA", 0) and attributes.get_float("alpha", 1.0) == 1
        if bias is not None:
            plain &= attributes.get_float("beta", 1.0) == 1 and _is_vector(bias, layout.channels)
        return Product(node, data, weight, layout, bias) if plain else None
    add = sole_reader(node.outputs[0])
    if add is not None and is_op(add, "Add") and add.graph is node.graph:
        bias = add.inputs[add.inputs[0] is node.outputs[0]]
        if bias is not None and _is_vector(bias, layout.channels):
            touched = (add.name, bias.name, node.outputs[0].name)
            if len(node.outputs[0].uses()) == 1 and not any(n in untouchable for n in touched):
                return Product(node, data, weight, layout, bias, add)
    return Product(node, data, weight, layout, None)


def _is_vector(value: ir.Value, length: int) -> bool:
    return value.const_value is not None and tuple(value.const_value.shape) == (length,)
