"""Say how each weight is to be fitted."""

import numpy as np
import onnx_ir as ir

from quantmill.graph.layout import Layout
from quantmill.graph.products import Product
from quantmill.graph.values import constant_array, is_op
from quantmill.numerics.types import NumberType
from quantmill.planning.decisions import Multiply, Recur, StoreWeights
from quantmill.planning.plan import Layer, Plan, WeightFormat
from quantmill.planning.site import Site


def plan_layers(plan: Plan, site: Site) -> None:
    for node, decision in plan.decisions.items():
        match decision:
            case Multiply(product=product) | StoreWeights(product=Product() as product):
                multiplies = isinstance(decision, Multiply)
                plan.layers[node, 1] = _product_layer(product, multiplies, plan, site)
            case StoreWeights(layouts=layouts) | Recur(layouts=layouts):
                for index, layout in layouts.items():
                    plan.layers[node, index] = _plain_layer(node, index, layout, plan, site)
    _tie_embeddings(plan)


def _product_layer(product: Product, multiplies: bool, plan: Plan, site: Site) -> Layer:
    recipe, statistics, key = site.recipe, site.statistics, product.input_key
    number_type = NumberType(recipe.weight_type)
    block_size = 0 if product.is_conv else recipe.block_size or 0
    # A Conv has no blocks, and 4 bits need them.
    if recipe.base == "weights-int4" and (product.is_conv or product.node.name in recipe.layers):
        number_type, block_size = NumberType.INT8, 0
    pinned = site.pinned_constants.get(product.weight)
    number_type = pinned.type if pinned else number_type
    has_rows = statistics is not None and key in statistics.rows
    compensated = recipe.rounding == "compensated" and has_rows and site.owns_weight(product)
    smoothing = plan.smoothing.get(product.data) if multiplies else None
    # For a MatMul, a new bias would be a new node.
    takes_bias = bool(product.bias or product.node.op_type != "MatMul")
    takes_bias |= smoothing is not None and smoothing.shifts
    has_mean = compensated or (recipe.is_static and statistics and key in statistics.means)
    weight_format = WeightFormat(
        number_type,
        recipe.per_channel,
        0 if pinned else block_size,
        bounded=multiplies and _may_saturate(number_type, site) and not product.is_depthwise,
        compensated=compensated and not number_type.is_float8,
    )
    corrects = recipe.bias_correction and takes_bias and bool(has_mean)
    return Layer(
        product.weight,
        product.layout,
        weight_format,
        product,
        pinned,
        smoothing,
        plan.output_scales.get(product.node),
        corrects,
    )


def _plain_layer(node: ir.Node, index: int, layout: Layout, plan: Plan, site: Site) -> Layer:
    weight = node.inputs[index]
    assert weight is not None
    bounded = isinstance(plan.decisions[node], Recur) and _may_saturate(NumberType.INT8, site)
    return Layer(weight, layout, WeightFormat(NumberType.INT8, bounded=bounded))


def _may_saturate(number_type: NumberType, site: Site) -> bool:
    return number_type is NumberType.INT8 and site.target == "portable"


def _tie_embeddings(plan: Plan) -> None:
    """A table that is also an output layer's weights is stored once."""
    lookups = [(node, layer) for (node, _), layer in plan.layers.items() if is_op(node, "Gather")]
    heads: dict[tuple[int, ...], list[Layer]] = {}
    for layer in plan.layers.values() if lookups else ():
        is_plain = layer.format.type is NumberType.INT8 and not layer.format.block_size
        if layer.product and not layer.product.is_conv and is_plain and not layer.pinned:
            heads.setdefault((layer.layout.channels, layer.layout.depth), []).append(layer)
    for node, lookup in lookups:
        table = constant_array(lookup.weight)
        assert table is not None
        for head in heads.get(table.shape, ()):
            assert head.product is not None
            matrix = head.product.matrices()[0]
            blocks = (slice(start, start + 256) for start in range(0, len(table), 256))
            if head.output_scale is None and all(
                np.array_equal(table[b], matrix[b]) for b in blocks
            ):
                plan.ties[node] = head
                del plan.layers[node, 0]
                break
