"""A fitted layer's codes, parameters and bias, as the emitters need them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from quantmill.fitting.grid import Floats
from quantmill.graph.products import name_of
from quantmill.graph.values import constant_array
from quantmill.numerics.params import QuantParams
from quantmill.numerics.types import NumberType
from quantmill.planning.plan import Layer
from quantmill.rewrite.wiring import Twin, Wiring


@dataclass(frozen=True)
class Weights:
    layer: Layer
    codes: NDArray[Any]
    scale: Floats  # [channels, blocks]
    zero: Floats
    bias: Floats | None

    @property
    def stem(self) -> str:
        return name_of(self.layer.weight)

    @property
    def type(self) -> NumberType:
        return NumberType.of(self.codes.dtype)

    @property
    def matrix(self) -> NDArray[Any]:
        """`[channels, depth]`"""
        return self.layer.layout.to_matrices(self.codes).reshape(len(self.scale), -1)

    def params(self, axis: int) -> QuantParams:
        """For codes that are laid out with their channels along `axis`."""
        weights, pinned = self.layer.format, self.layer.pinned
        if weights.block_size:
            scale, zero = (part.T if axis else part for part in (self.scale, self.zero))
            return QuantParams(self.type, scale, zero, 1 - axis, weights.block_size)
        if pinned.axis is not None if pinned else weights.per_channel:
            return QuantParams(self.type, self.scale[:, 0], self.zero[:, 0], axis)
        return QuantParams(self.type, self.scale[0, 0], self.zero[0, 0])

    def coarsened(self, least: Floats) -> "Weights":
        """With each channel's scale at least `least`. Halving keeps the saturation bound."""
        least = least[:, None] if self.layer.format.per_channel else least.max()
        scale = np.where(least > self.scale, np.maximum(least, 2 * self.scale), self.scale)
        steps = (self.matrix - self.zero) * (self.scale / scale)
        matrices = (np.rint(steps) + self.zero).astype(self.codes.dtype)
        return replace(self, codes=self.layer.layout.from_matrices(matrices), scale=scale)


def weights_of(wiring: Wiring, layer: Layer) -> Weights:
    fitted = wiring.fits[layer]
    scale, bias = fitted.scale, constant_array(layer.product.bias if layer.product else None)
    if fitted.bias_change.any():
        bias = fitted.bias_change if bias is None else bias + fitted.bias_change
    if layer.output_scale is not None:
        scale = scale / layer.output_scale[:, None]
        bias = None if bias is None else bias / layer.output_scale
    return Weights(layer, fitted.codes, scale, fitted.zero, bias)


def store_codes(wiring: Wiring, weights: Weights, axis: int) -> ir.Value:
    """The codes with their channels along `axis`. Tied ones are stored as their table has them,
    and onnxruntime folds the Transpose when it loads the model."""
    stem = f"{weights.stem}_quantized"
    if axis == 1 and weights.layer in wiring.plan.ties.values():
        return wiring.op("Transpose", wiring.constant(weights.matrix, stem), out=f"{stem}_tied")
    is_as_given = axis == weights.layer.layout.axis
    return wiring.constant(weights.codes if is_as_given else weights.codes.T, stem)


def store_twin(wiring: Wiring, weights: Weights, axis: int) -> Twin:
    return Twin(store_codes(wiring, weights, axis), weights.params(axis), weights.stem)


def store_bias(wiring: Wiring, weights: Weights) -> ir.Value | None:
    if weights.bias is None:
        return None
    return wiring.constant(weights.bias, f"{weights.stem}_bias", shared=False)


def add_bias(wiring: Wiring, weights: Weights, result: ir.Value) -> ir.Value:
    bias = store_bias(wiring, weights)
    if bias is None:
        return result
    return wiring.op(wiring.addition_for([result]), result, bias, out=f"{result.name}_biased")
