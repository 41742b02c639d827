"""A plan: how each node runs and how each tensor is stored. It holds no weights."""

from dataclasses import dataclass, field

import onnx_ir as ir

from quantmill.calibration.histogram import Observed
from quantmill.graph.layout import Layout
from quantmill.graph.products import Product
from quantmill.numerics.params import QuantParams
from quantmill.numerics.types import NumberType
from quantmill.planning.decisions import Decision
from quantmill.transforms.noise import Floats, RowScaling
from quantmill.transforms.smoothing import Smoothing


@dataclass(frozen=True)
class WeightFormat:
    type: NumberType
    per_channel: bool = True
    block_size: int = 0
    bounded: bool = False  # pairs of codes stay within what x86 without VNNI adds exactly
    compensated: bool = False


@dataclass(frozen=True, eq=False)
class Layer:
    """A weight to fit."""

    weight: ir.Value
    layout: Layout
    format: WeightFormat
    product: Product | None = None
    pinned: QuantParams | None = None
    smoothing: Smoothing | None = None  # of the product's input
    output_scale: Floats | None = None  # what the next layer's smoothing divides the output by
    corrects_bias: bool = False


@dataclass(frozen=True)
class Conversion:
    """A second integer form of a tensor."""

    params: QuantParams
    readers: tuple[str, ...] | None  # None: all


@dataclass(frozen=True)
class Bridge:
    """Takes a tensor from its own channel scales to those that a reader expects."""

    gain: Floats  # [channels, 1, ...]
    form: QuantParams


@dataclass
class Plan:
    decisions: dict[ir.Node, Decision]
    produced: set[ir.Value]  # outputs of integer nodes
    has_many_rows: bool = False  # its matrix products read a row for each token
    rounded: set[ir.Value] = field(default_factory=set)  # those, and the overridden activations
    forms: dict[ir.Value, QuantParams] = field(default_factory=dict)
    conversions: dict[ir.Value, Conversion] = field(default_factory=dict)
    pinned_constants: dict[ir.Value, QuantParams] = field(default_factory=dict)
    layers: dict[tuple[ir.Node, int], Layer] = field(default_factory=dict)
    ties: dict[ir.Node, Layer] = field(default_factory=dict)  # lookups in a product's weights
    smoothing: dict[ir.Value, Smoothing] = field(default_factory=dict)
    output_scales: dict[ir.Node, Floats] = field(default_factory=dict)  # which fold it away
    bridges: dict[tuple[ir.Node, ir.Value], Bridge] = field(default_factory=dict)
    row_scaling: dict[ir.Value, RowScaling] = field(default_factory=dict)
    observed: dict[ir.Value, Observed] = field(default_factory=dict)  # after any smoothing
    input_noise: dict[ir.Value, float] = field(default_factory=dict)  # as smoothing predicts it

    def is_converted_for(self, value: ir.Value, reader: ir.Node | None) -> bool:
        """`reader` is None for the graph's outputs."""
        second = self.conversions.get(value)
        if second is None or second.readers is None:
            return second is not None
        return reader is not None and reader.name in second.readers

    def form_for(self, value: ir.Value, reader: ir.Node | None) -> QuantParams:
        converted = self.is_converted_for(value, reader)
        return self.conversions[value].params if converted else self.forms[value]
