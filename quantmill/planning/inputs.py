"""For each tensor that matrix products read: choose its smoothing, and how it is scaled."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import onnx_ir as ir

from quantmill.calibration.histogram import Observed, observe
from quantmill.calibration.statistics import Rows
from quantmill.graph.products import Product, readers
from quantmill.planning.decisions import (
    Clamp,
    Decision,
    KeepFloat,
    Multiply,
    StoreWeights,
)
from quantmill.planning.plan import Plan
from quantmill.planning.regions import inputs_of, range_source
from quantmill.planning.site import Site
from quantmill.transforms.noise import NoiseModel
from quantmill.transforms.rotation import is_cheap_for
from quantmill.transforms.smoothing import (
    Affine,
    Smoothing,
    Source,
    affine_of,
    choose_rotation,
    choose_smoothing,
    find_source,
    is_worth_it,
    smoothing_by_gains,
)

_ROW_SCALES_PRICE, _MUL_PRICE = 2e-4, 1e-4  # the noise that each must save, over the signal
_USUAL_WIDTH, _MOST_MARKUP = 768, 5
_ENOUGH_SAMPLES = 32  # with fewer, a static range is a guess, and run-time scales are worth more


def plan_inputs(plan: Plan, site: Site) -> None:
    groups: defaultdict[ir.Value, list[Multiply]] = defaultdict(list)
    producers: dict[ir.Value, Product] = {}
    for decision in plan.decisions.values():
        if isinstance(decision, Multiply) and not decision.product.is_conv:
            groups[decision.product.data].append(decision)
        product = decision.product if isinstance(decision, Multiply | StoreWeights) else None
        if product and site.recipe.per_channel and site.owns_weight(product):
            producers[product.output] = product
    for tensor, group in groups.items():
        rows = site.statistics.rows.get(group[0].product.input_key) if site.statistics else None
        scalings = {decision.scaling for decision in group}
        if rows and tensor not in plan.smoothing and (site.recipe.smoothing or "" in scalings):
            _plan_input(tensor, group, rows, producers, plan, site)
        elif not site.statistics and scalings <= {"per-token", "per-tensor"}:
            _plan_without_data(tensor, [decision.product for decision in group], plan, site)


def _plan_without_data(tensor: ir.Value, products: list[Product], plan: Plan, site: Site) -> None:
    """Only what costs next to nothing, as there is no telling what it saves."""
    if not _may_smooth(tensor, products, plan, site):
        return
    source = _source(tensor, products, {}, plan, site)
    norm = source if isinstance(source, Affine) else None
    if source is None and (producer := tensor.producer()):
        norm = affine_of(producer, products[0].input_channels, site.is_free)
    smoothing = smoothing_by_gains(norm, source) if norm else None
    if all(map(is_cheap_for, products)):
        smoothing = replace(smoothing or Smoothing.none(products[0].input_channels), rotates=True)
    if smoothing:
        plan.smoothing[tensor] = smoothing


def _plan_input(
    tensor: ir.Value,
    group: list[Multiply],
    rows: Rows,
    producers: dict[ir.Value, Product],
    plan: Plan,
    site: Site,
) -> None:
    products = [decision.product for decision in group]
    undecided = [decision.product for decision in group if not decision.scaling]
    width = float(rows.high.max() - rows.low.min())
    if not 1e-12 < width < 1e12:
        plan.decisions |= {product.node: Multiply(product, "per-token") for product in undecided}
        return
    model = NoiseModel(products, rows, site.recipe.rounding == "compensated")
    source = _source(tensor, products, producers, plan, site)
    if model.has_offsets and tensor not in plan.produced:  # only a shift can save it
        source = source if isinstance(source, Affine) and source.shift else None
    can_scale = source is not None or tensor not in plan.produced
    may_smooth = can_scale and _may_smooth(tensor, products, plan, site)

    scalings = {decision.scaling for decision in group}
    # Element-wise nodes weigh more beside a narrow product, which is quick.
    narrowest = min(min(product.layout.depth, product.layout.channels) for product in products)
    markup = min((_USUAL_WIDTH / narrowest) ** 2, _MOST_MARKUP)
    price = 0 if source else _MUL_PRICE * markup
    choose = partial(choose_smoothing, model, source, price=price if may_smooth else math.inf)
    options = {}
    if scalings != {"per-token"}:
        options["static"] = choose(by_rows=False)
    if scalings & {"", "per-token"}:
        options["per-token"] = choose(by_rows=True)
    if may_smooth and scalings == {""} and all(map(is_cheap_for, products)):
        rotation, noise = choose_rotation(model, source)
        if is_worth_it(noise, options["static"][1], adds_node=True):
            options["per-tensor"] = rotation, noise
    prices = {"per-token": _ROW_SCALES_PRICE * markup * min(rows.samples / _ENOUGH_SAMPLES, 1) ** 2}
    scaling = min(options, key=lambda kind: options[kind][1] + prices.get(kind, 0))
    if scalings & {"static", "per-tensor"}:
        scaling = "static"
    plan.decisions |= {product.node: Multiply(product, scaling) for product in undecided}
    smoothing, plan.input_noise[tensor] = options[scaling]
    if smoothing:
        plan.smoothing[tensor] = smoothing
        if isinstance(smoothing.source, Product):
            plan.output_scales[smoothing.source.node] = smoothing.scale
    applied = smoothing or Smoothing.none(len(model.mean))
    if "per-token" in options:
        plan.row_scaling[tensor] = model.of_row_scaled_input(applied.scale, applied.shift)[1]
    if (smoothing or undecided) and not applied.rotates:
        plan.observed[tensor] = _observed(products[0], rows, applied)


def _may_smooth(tensor: ir.Value, products: list[Product], plan: Plan, site: Site) -> bool:
    """The tensor has one integer form, so every node that reads it must expect the smoothing."""
    others = set(readers(tensor)) - {product.node for product in products}
    return (
        site.recipe.smoothing
        and not site.is_pinned(tensor)
        and all(site.owns_weight(product) for product in products)
        and not any(tensor in inputs_of(node, plan.decisions[node]) for node in others)
    )


def _source(
    tensor: ir.Value,
    products: list[Product],
    producers: dict[ir.Value, Product],
    plan: Plan,
    site: Site,
) -> Source | None:
    def is_free(named: ir.Node | ir.Value) -> bool:
        return site.is_free(named) and (
            isinstance(named, ir.Value) or _ignores_ranges(plan.decisions[named])
        )

    source = find_source(tensor, products, producers, is_free)
    if isinstance(source, Product) and source.output in plan.produced:
        return source if range_source(source.output, plan.decisions, site) is tensor else None
    return source


def _ignores_ranges(decision: Decision) -> bool:
    return isinstance(decision, KeepFloat | Clamp | Multiply | StoreWeights)


def _observed(product: Product, rows: Rows, smoothing: Smoothing) -> Observed:
    """The histogram of the smoothed tensor, from the sampled rows and each channel's bounds."""
    sample = product.by_channel(rows.read(64))
    found = observe((np.vstack([sample, rows.low, rows.high]) - smoothing.shift) / smoothing.scale)
    # Among tokens the outliers are what matters, so they are never clipped.
    return replace(found, may_clip=False)
