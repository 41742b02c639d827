"""Keep track of what stands for each float tensor while a graph is rebuilt."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from quantmill.config.recipe import Recipe
from quantmill.fitting.layer import Fitted
from quantmill.graph.building import Builder
from quantmill.graph.products import name_of
from quantmill.graph.values import constant_array, is_op
from quantmill.numerics.params import QuantParams
from quantmill.numerics.types import NumberType
from quantmill.planning.plan import Layer, Plan
from quantmill.transforms.rotation import BLOCK, hadamard


@dataclass(frozen=True)
class Twin:
    """A tensor in integer form."""

    codes: ir.Value
    params: QuantParams
    stem: str  # the float tensor's name


@dataclass(frozen=True)
class Group:
    """A node between DequantizeLinear and (unless it gives float) QuantizeLinear."""

    node: ir.Node
    quantizers: tuple[ir.Node, ...]
    bias_node: ir.Node | None = None


class Wiring(Builder):
    def __init__(
        self, model: ir.Model, plan: Plan, fits: dict[Layer, Fitted], recipe: Recipe
    ) -> None:
        super().__init__(model)
        self.plan, self.fits, self.recipe = plan, fits, recipe
        self.standard = recipe.format == "qdq"  # only operators of the default domain
        self.groups: list[Group] = []
        self.twins: dict[ir.Value, Twin] = {}
        self.floats: dict[ir.Value, ir.Value] = {}  # where a new node computes an old tensor
        self.exposed: set[ir.Value] = set()  # floats that must not lead straight to a quantizer
        self.restored: set[ir.Value] = set()  # dequantized floats that have only been moved
        self.moved: set[ir.Value] = set()  # outputs of float nodes that only move values
        self.made: dict[tuple[object, ...], Any] = {}  # what several readers in a graph share
        self.opset = 0
        self._converted: dict[ir.Value, Twin] = {}

    def define(self, old: ir.Value, new: ir.Value | None = None, twin: Twin | None = None) -> None:
        """Say what now computes a tensor: itself, a new float tensor, or integers."""
        stem = name_of(old)
        if new is not None:
            self.take_name(old, new)
            self.floats[old] = new
        if twin is None and old in self.plan.forms:
            twin = self.quantize(self.smoothed(old), self.plan.forms[old], stem)
        if twin is not None:
            self.twins[old] = Twin(twin.codes, twin.params, stem)
            if second := self.plan.conversions.get(old):
                restored = self.dequantize(self.twins[old])
                self._converted[old] = self.quantize(restored, second.params, f"{stem}_convert")

    def add_group(
        self, node: ir.Node, results: Iterable[Twin], bias: ir.Node | None = None
    ) -> None:
        quantizers = tuple(source for twin in results if (source := twin.codes.producer()))
        self.groups.append(Group(node, quantizers, bias))

    def integer_op(
        self, op_type: str, inputs: list[Twin], form: QuantParams, stem: str, **attributes: Any
    ) -> Twin:
        result = self.op(op_type, *map(self.dequantize, inputs), out=f"{stem}_exact", **attributes)
        node = result.producer()
        assert node is not None
        twin = self.quantize(result, form, stem)
        self.add_group(node, [twin])
        return twin

    def as_output(self, old: ir.Value, dequantized: ir.Value) -> ir.Value:
        """Move a rounded tensor's name to the float that the caller gets."""
        self.take_name(self.floats.get(old, old), dequantized)
        return dequantized

    def twin_for(self, value: ir.Value, reader: ir.Node | None) -> Twin:
        if (array := constant_array(value)) is not None:
            params = self.plan.pinned_constants.get(value) or self.plan.forms[value]
            return self.stored(params.quantize(array), params, name_of(value))
        return (self._converted if self.plan.is_converted_for(value, reader) else self.twins)[value]

    def float_for(self, value: ir.Value | None, reader: ir.Node | None) -> ir.Value | None:
        if value is None or not (value in self.plan.rounded or value in self.plan.pinned_constants):
            return value and self.floats.get(value, value)
        restored = self.dequantize(self.twin_for(value, reader))
        if (smoothing := self.plan.smoothing.get(value)) and smoothing.source:
            return self._by_channel(restored, smoothing.scale, smoothing.trailing_axes)
        return restored

    def smoothed(self, value: ir.Value) -> ir.Value:
        """The tensor as the products that read it expect it."""
        current, smoothing = self.floats.get(value, value), self.plan.smoothing.get(value)
        if smoothing is None or smoothing.source:
            return current
        if smoothing.shifts:
            key = (self.graph, "shifted", current)
            if key not in self.made:
                offsets = self.constant(smoothing.shift, f"{current.name}_offsets")
                self.made[key] = self.op("Sub", current, offsets, out=f"{current.name}_centred")
            current = self.made[key]
        return self._by_channel(current, 1 / smoothing.scale, smoothing.trailing_axes)

    def _by_channel(self, value: ir.Value, factor: NDArray[Any], trailing_axes: int) -> ir.Value:
        key = (self.graph, "by channel", value)
        if key not in self.made:
            constant = self.constant(factor.reshape(-1, *[1] * trailing_axes), f"{value.name}_gain")
            self.made[key] = self.op("Mul", value, constant, out=f"{value.name}_rescaled")
        result: ir.Value = self.made[key]
        return result

    def rotated(self, value: ir.Value) -> ir.Value:
        stem, op = name_of(value), self.op
        blocks = op("Reshape", value, self.constant([-1, BLOCK], "blocks"), out=f"{stem}_blocks")
        mixed = op("MatMul", blocks, self.constant(hadamard(), "hadamard"), out=f"{stem}_mixed")
        return op("Reshape", mixed, op("Shape", value, out=f"{stem}_shape"), out=f"{stem}_rotated")

    def stored(self, codes: NDArray[Any], params: QuantParams, stem: str) -> Twin:
        return Twin(self.constant(codes, f"{stem}_quantized"), params, stem)

    def quantize(self, value: ir.Value, params: QuantParams, stem: str) -> Twin:
        is_moved_int8 = value in self.moved and params.type is NumberType.INT8
        if (
            value in self.exposed
            or is_moved_int8
            or (breaks_fusion(params.type) and value.producer())
        ):
            value = self.fence(value)
        overflows = params.type.is_float8 and not self.recipe.saturate
        inputs = (value, *self._parameters(params, stem))
        attributes: dict[str, Any] = {"saturate": 0} if overflows else {}
        codes = self.op("QuantizeLinear", *inputs, out=f"{stem}_quantized", **attributes)
        return Twin(codes, params, stem)

    def dequantize(self, twin: Twin) -> ir.Value:
        key, params = (self.graph, twin.codes, twin.params), twin.params
        if key not in self.made:
            axis, size = params.axis, params.block_size or None
            inputs = (twin.codes, *self._parameters(params, twin.stem))
            out = f"{twin.stem}_dequantized"
            self.made[key] = self.op(
                "DequantizeLinear", *inputs, out=out, axis=axis, block_size=size
            )
        result: ir.Value = self.made[key]
        return result

    def fence(self, value: ir.Value) -> ir.Value:
        """A copy. onnxruntime fuses what it finds between DequantizeLinear and QuantizeLinear,
        and even quantizes such a layer's float weights itself; it does not look through Sum."""
        return self.op("Sum", value, out=f"{value.name}_fenced")

    def addition_for(self, operands: Iterable[ir.Value | None]) -> str:
        """onnxruntime would fuse an integer MatMul and an Add into a float Gemm."""
        sources = (value.producer() for value in operands if value)
        products = (source for source in sources if source and is_op(source, "MatMul"))
        fuses = self.standard and any(all(map(is_dequantized, p.inputs)) for p in products)
        return "Sum" if fuses else "Add"

    def _parameters(self, params: QuantParams, stem: str) -> tuple[ir.Value, ir.Value]:
        self.opset = max(self.opset, params.type.min_opset, 21 * bool(params.block_size))
        key = (self.graph, stem, params)
        if key not in self.made:
            scale = self.constant(params.scale, f"{stem}_scale", shared=False)
            zero_point = self.constant(params.zero_point, f"{stem}_zero_point", shared=False)
            self.made[key] = scale, zero_point
        result: tuple[ir.Value, ir.Value] = self.made[key]
        return result

    def scalar(self, number: float, stem: str) -> ir.Value:
        return self.constant(np.float32(number), stem)


def breaks_fusion(number_type: NumberType) -> bool:
    """onnxruntime fuses these into kernels that do not take them, and drops a Relu before them."""
    return number_type.is_float8 or number_type.bits == 4


def is_dequantized(value: ir.Value | None) -> bool:
    source = value.producer() if value else None
    return source is not None and is_op(source, "DequantizeLinear")
