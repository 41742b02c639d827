"""Even out the channels of each stream, so that one scale suits them all.

Nagel et al., "Data-free quantization through weight equalization" (2019), here driven by
calibrated ranges, and carried through residual sums, squeeze-and-excitation and gated activations.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import median
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from quantmill.calibration.histogram import Observed, observe
from quantmill.calibration.ranges import estimate_range
from quantmill.graph.products import name_of, sole_reader
from quantmill.numerics.params import params_from_range
from quantmill.planning.decisions import Clamp, Multiply, Requantize
from quantmill.planning.plan import Bridge, Plan
from quantmill.planning.regions import range_source
from quantmill.planning.site import Site
from quantmill.planning.streams import (
    Stream,
    bridged,
    ceiling_of,
    find_streams,
    lowest_that_matters,
)
from quantmill.transforms.noise import Floats, NoiseModel
from quantmill.transforms.smoothing import Smoothing, Upstream


class _Daring(NamedTuple):
    strengths: tuple[float, ...]  # exponents of each channel's range
    faintest: float  # the least share of the widest channel's range that one is given
    worth: float  # the share of the noise that may be left


# Other data may exceed a channel's bounds, so a small gain is not worth the risk; except before
# a depthwise Conv, where no other channel dilutes a faint one's noise.
_WARY = _Daring((0.4, 0.6, 0.8), 1 / 32, 1 / 3)
_BOLD = _Daring((0.4, 0.6, 0.8, 1), 1 / 256, 0.95)
_NEGATIVE_WEIGHTS = (0.5, 1, 2)  # how much more a negative bound counts than a positive one
_BLIND_STRENGTH, _BLIND_WORTH = 0.6, 0.85  # with no sample of rows to predict the noise from
_TAIL, _AMPLE = 0.25, 1e6  # a tail's length, over the channel's; values that need no headroom
Bounds = dict[ir.Value, tuple[Floats, Floats]]


def plan_balancing(plan: Plan, site: Site) -> None:
    recipe = site.recipe
    is_plain = recipe.per_channel and recipe.activation_type in ("uint8", "int8")
    if recipe.is_static and recipe.balancing and is_plain:
        for stream in find_streams(plan, site):
            _balance(stream, plan, site)
        for node in plan.decisions:
            for tensor in bridged(node, plan):
                _bridge(node, tensor, plan, site)


def _balance(stream: Stream, plan: Plan, site: Site) -> None:
    statistics = site.statistics
    assert statistics is not None
    bounds = _bounds(stream, plan, site)
    rows = {t: statistics.rows.get(products[0].input_key) for t, products in stream.sinks.items()}
    if not (bounds and all(_own_bounds(tensor, site) for tensor in stream.bridged)):
        return
    compensated = site.recipe.rounding == "compensated"
    models = {t: NoiseModel(stream.sinks[t], r, compensated) for t, r in rows.items() if r}
    if models:
        is_depthwise = any(sink.is_depthwise for sinks in stream.sinks.values() for sink in sinks)
        daring = _BOLD if is_depthwise else _WARY
        pairs = product(daring.strengths, _NEGATIVE_WEIGHTS)
        noise = partial(_total_noise, bounds, models)
        scale = min((_scale(bounds, plan, *pair, daring.faintest) for pair in pairs), key=noise)
        pays = noise(scale) < daring.worth * noise(np.ones_like(scale))
    else:  # with no rows at all, only a scaling that costs nothing is worth a guess
        scale = _scale(bounds, plan, _BLIND_STRENGTH, 1, _WARY.faintest)
        is_wanted = statistics.rows if stream.has_float_edge else stream.sinks
        pays = bool(is_wanted and np.median(scale) < _BLIND_WORTH)
    if not pays:
        return
    plan.output_scales |= {source.node: scale for source in stream.sources}
    for tensor in stream.tensors:
        source = Upstream() if tensor in plan.produced else None
        plan.smoothing[tensor] = Smoothing(scale, 0 * scale, source, len(tensor.shape or ()) - 2)
    for tensor, (low, high) in bounds.items():
        seen = Observed.between(float((low / scale).min()), float((high / scale).max()))
        if tensor in models:
            plan.input_noise[tensor] = _total_noise(
                {tensor: (low, high)}, {tensor: models[tensor]}, scale
            )
            sample = observe(models[tensor].sample[::16] / scale)
            seen = replace(sample, low=seen.low, high=seen.high, may_clip=False)
        plan.observed[tensor] = seen


def _total_noise(bounds: Bounds, models: dict[ir.Value, NoiseModel], scale: Floats) -> float:
    gains = {tensor: float(model.gain @ scale**2) for tensor, model in models.items()}
    usual = median(gains.values())  # noise in a tensor that no product reads reaches those after it
    noise = sum(model.of_weights(scale) for model in models.values())
    for tensor, (low, high) in bounds.items():
        step = float((high / scale).max() - (low / scale).min()) / 255
        noise += step**2 / 12 * gains.get(tensor, usual)
    return noise


def _bridge(add: ir.Node, tensor: ir.Value, plan: Plan, site: Site) -> None:
    before, after = (plan.smoothing.get(value) for value in (tensor, add.outputs[0]))
    if not (some := before or after):
        return
    ends = _own_bounds(tensor, site) or (site.seen(tensor).low, site.seen(tensor).high)
    low, high = (np.divide(end, after.scale if after else 1) for end in ends)
    gain = np.divide(before.scale if before else 1, after.scale if after else 1, dtype=np.float32)
    form = params_from_range(
        low.min(), high.max(), site.activation_type, symmetric=site.recipe.symmetric
    )
    plan.bridges[add, tensor] = Bridge(gain.reshape(-1, *[1] * some.trailing_axes), form)


def _bounds(stream: Stream, plan: Plan, site: Site) -> Bounds:
    bounds = {tensor: own for tensor in stream.tensors if (own := _own_bounds(tensor, site))}
    others = (tensor for tensor in stream.tensors if tensor not in bounds)
    return {} if any(_needs_own_range(tensor, plan, site) for tensor in others) else bounds


def _own_bounds(tensor: ir.Value, site: Site) -> tuple[Floats, Floats] | None:
    """Each channel's bounds, within the range that the recipe would give the whole tensor."""
    assert site.statistics is not None
    ends, recipe = site.statistics.channels.get(name_of(tensor)), site.recipe
    if ends is None or not 1e-12 < (seen := site.seen(tensor)).width < 1e12:
        return None
    low, high = estimate_range(
        seen, recipe.range, levels=256, symmetric=False, percentile=recipe.percentile
    )
    lows, highs = ends * _headroom(float(seen.counts.sum()) / ends.shape[1])
    return lows.clip(max(low, lowest_that_matters(tensor)), 0), highs.clip(0, high)


def _headroom(count: float) -> float:
    """How far beyond the largest of `count` values a channel's range should reach.

    This balances rounding against clipping, if the channel's tail is exponential.
    """
    return 1 + _TAIL * max(math.log(_AMPLE / max(count, 1)), 0)


def _needs_own_range(tensor: ir.Value, plan: Plan, site: Site) -> bool:
    source = tensor.producer()
    if source is None or tensor not in plan.produced or ceiling_of(tensor, plan) < math.inf:
        return True
    if isinstance(plan.decisions[source], Multiply | Requantize):
        return range_source(tensor, plan.decisions, site) is tensor
    # A clamp that alone reads its input lends that its range.
    return isinstance(plan.decisions[source], Clamp) and any(map(_is_read_once, source.inputs[:1]))


def _is_read_once(value: ir.Value | None) -> bool:
    return value is not None and sole_reader(value) is not None


def _scale(
    bounds: Bounds, plan: Plan, strength: float, negative_weight: float, faintest: float
) -> Floats:
    reaches = [np.maximum(high, -negative_weight * low) for low, high in bounds.values()]
    share = np.max([reach / (reach.max() or 1) for reach in reaches], axis=0, initial=faintest)
    # A Clip keeps its bound, which a rescaled channel must not pass any sooner.
    least = [high / ceiling_of(tensor, plan) for tensor, (_, high) in bounds.items()]
    return np.asarray(np.max([share**strength, *least], axis=0), np.float32)
