"""Even out a tensor's channels, and let the weights that read it make up for that.

Xiao et al., "SmoothQuant" (2023); the shift is from Wei et al., "Outlier suppression+" (2023).
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from quantmill.graph.products import Product, readers, sole_reader
from quantmill.graph.values import constant_array, input_at, is_op
from quantmill.transforms.noise import Floats, NoiseModel

# Exponents of each channel's range and of its weights' size.
_STRENGTHS = [(0.25, 0), (0.5, 0), (0.7, 0), (0.85, 0), (0.3, 0.3), (0.5, 0.5), (0.7, 0.3)]
_FAINTEST = 1 / 256  # of the strongest channel; a quiet channel may wake up on other data
_TINY = 1e-12
_LOUD = 2  # times a norm's median gain; less saved nothing more on MiniLM
_GAIN_STRENGTH = 0.75  # the best exponent for DistilGPT-2's last norm
_WORTH_FOLDING, _WORTH_A_NODE = 0.95, 0.75  # the share of the noise that may be left


@dataclass(frozen=True)
class Affine:
    """Constants that scale and shift each channel of a tensor, as (node, input index)."""

    scale: tuple[ir.Node, int]
    shift: tuple[ir.Node, int] | None


class Upstream:
    """The integer nodes before a tensor, all of which work in its channel scales."""


Source = Affine | Product | Upstream


@dataclass(frozen=True, eq=False)
class Smoothing:
    """Products read `(x - shift) / scale`. `source` computes that for free; else nodes do."""

    scale: Floats
    shift: Floats
    source: Source | None
    trailing_axes: int = 0  # after the tensor's channel axis
    strength: float = 0  # how closely the scales follow the channels' ranges
    rotates: bool = False  # after that, at run time

    @classmethod
    def none(cls, channels: int) -> "Smoothing":
        return cls(np.ones(channels, np.float32), np.zeros(channels, np.float32), None)

    @property
    def shifts(self) -> bool:
        return bool(self.shift.any())


def choose_smoothing(
    model: NoiseModel, source: Source | None, *, by_rows: bool, price: float
) -> tuple[Smoothing | None, float]:
    """The smoothing that leaves the least noise, if any saves more than `price`, and that noise."""

    def rounding(option: Smoothing) -> float:
        given = option.scale, option.shift
        of_input = (
            model.of_row_scaled_input(*given)[0] if by_rows else model.of_static_input(*given)
        )
        return of_input + model.of_weights(option.scale)

    def clipping(option: Smoothing) -> float:
        return 0 if by_rows else model.of_clipping(option.scale, option.shift, option.strength)

    none = Smoothing.none(len(model.mean))
    plain = rounding(none) + clipping(none)
    options = [(rounding(option), option) for option in _options(model, source) if price < plain]
    best, least = None, plain
    for noise, option in sorted(options, key=lambda pair: pair[0]):
        if noise < least and (total := noise + clipping(option)) < least:
            best, least = option, total
    pays = least + price < plain and is_worth_it(least, plain, source is None)
    return (best, least) if pays else (None, plain)


def choose_rotation(model: NoiseModel, source: Source | None) -> tuple[Smoothing, float]:
    noises = ((model.of_rotated(o.scale, o.shift), o) for o in _options(model, source))
    least, best = min(noises, key=lambda pair: pair[0])
    return replace(best, rotates=True), least


def smoothing_by_gains(norm: Affine, source: Source | None) -> Smoothing | None:
    """Without data, a norm's own gains and offsets tell which of its channels are loud."""
    places = filter(None, [norm.scale, norm.shift])
    constants = (constant_array(node.inputs[index]) for node, index in places)
    sizes = np.linalg.norm([array for array in constants if array is not None], axis=0)
    excess = sizes / (np.median(sizes) or np.inf)
    if not _LOUD < excess.max() < np.inf:
        return None
    scale = (excess.clip(min=1) ** _GAIN_STRENGTH).astype(np.float32)
    return Smoothing(scale, np.zeros_like(scale), source)


def is_worth_it(noise: float, plain_noise: float, adds_node: bool) -> bool:
    return noise < plain_noise * (_WORTH_A_NODE if adds_node else _WORTH_FOLDING)


def _options(model: NoiseModel, source: Source | None) -> Iterator[Smoothing]:
    shifts = [np.zeros_like(model.mean)]
    if (isinstance(source, Affine) and source.shift) or (source is None and model.has_offsets):
        shifts.append((model.low + model.high) / 2)
    for shift in shifts:
        reach, size = _floored(np.maximum(model.high - shift, shift - model.low), model.sizes)
        for of_range, of_weights in _STRENGTHS:
            scale = reach**of_range / size**of_weights
            yield Smoothing(
                (scale * (reach / scale).max()).astype(np.float32), shift, source, strength=of_range
            )


def _floored(reach: Floats, size: Floats) -> tuple[Floats, Floats]:
    """Each channel's range and weights, as shares of the greatest, and not so small that the
    channel counts for nothing. A narrow range with large weights is only another unit."""
    reach, size = (np.maximum(x / (x.max() or 1), _TINY) for x in (reach, size))
    least = _FAINTEST * (reach * size).max()
    reach = np.maximum(reach, np.minimum(least / size, _FAINTEST))
    return reach, np.maximum(size, np.minimum(least / reach, _FAINTEST))


def find_source(
    tensor: ir.Value,
    products: Collection[Product],
    producers: Mapping[ir.Value, Product],
    is_free: Callable[[ir.Node | ir.Value], bool],
) -> Source | None:
    """What could rescale the tensor's last axis at no cost, with no effect but on `products`.

    `producers` are the products whose output channels may be rescaled, by output.
    """
    channels = next(iter(products)).input_channels
    if tensor.is_graph_output() or set(readers(tensor)) != {p.node for p in products}:
        return None
    may_shift = True
    while (node := tensor.producer()) is not None and is_free(tensor) and is_free(node):
        if (producer := producers.get(tensor)) is not None:
            fits = not producer.is_conv and producer.layout.channels == channels
            return producer if fits else None
        if affine := affine_of(node, channels, is_free):
            return affine if may_shift else Affine(affine.scale, None)
        passes_shift = is_op(node, "Reshape", "Flatten")
        if not (passes_shift or is_op(node, "Relu", "LeakyRelu", "Mul")):
            return None
        may_shift &= passes_shift
        before = node.inputs[-1] if is_op(node, "Mul") else node.inputs[0]
        if before is None or sole_reader(before) is not node:
            return None
        tensor = before
    return None


def affine_of(
    node: ir.Node, channels: int, is_free: Callable[[ir.Node | ir.Value], bool]
) -> Affine | None:
    def vector(of: ir.Node, *indices: int) -> tuple[ir.Node, int] | None:
        for index in indices:
            value = input_at(of, index)
            array = constant_array(value)
            if value and array is not None and array.shape == (channels,) and is_free(value):
                return of, index
        return None

    if is_op(node, "LayerNormalization", "RMSNormalization"):
        scale, shift = vector(node, 1), vector(node, 2)
        return Affine(scale, shift) if scale and (shift or not input_at(node, 2)) else None
    if is_op(node, "Mul"):
        return Affine(scale, None) if (scale := vector(node, 0, 1)) else None
    if is_op(node, "Add") and (shift := vector(node, 0, 1)):
        scaled = node.inputs[1 - shift[1]]
        before = scaled.producer() if scaled and sole_reader(scaled) and is_free(scaled) else None
        if before and is_op(before, "Mul") and is_free(before) and (scale := vector(before, 0, 1)):
            return Affine(scale, shift)
    return None
