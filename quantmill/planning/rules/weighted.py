"""Operators with weights."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from quantmill.graph.layout import Layout
from quantmill.graph.products import Product, is_float, name_of, product_of
from quantmill.graph.values import constant_array, constant_tensor
from quantmill.numerics.types import NumberType
from quantmill.planning.decisions import (
    Decision,
    FollowInput,
    KeepFloat,
    Multiply,
    Recur,
    Requantize,
    StoreWeights,
    When,
)
from quantmill.planning.rules.registry import rule
from quantmill.planning.site import Site
from quantmill.transforms.noise import is_offset

_DEEPEST = 2**15  # products of 8-bit numbers that int32 can sum, with room for a bias
_NARROW_INPUT = 1 / 8  # of a recurrent layer's width: its input weights then hardly add to the file
_SMALLEST_TABLE = 0.01  # of all weights


@rule("Conv", "Gemm", "MatMul")
def product_with_weights(node: ir.Node, site: Site) -> Decision:
    product = product_of(node, site.untouchable)
    if product is None:
        if node.op_type == "MatMul":
            return _irregular_matmul(node, site)
        return KeepFloat("its weights or its bias are computed at run time")
    if not _is_finite(product.weight) or (product.bias and not _is_finite(product.bias)):
        return KeepFloat("its weights are not finite")
    if reason := _pin_defeats_kernel(product, site):
        return KeepFloat(reason)
    if _reads_offsets(product, site):
        return KeepFloat("its input varies too little beside its offset")
    scaling = _scaling(product, site)
    if scaling == "weights":
        is_named = product.node.name in site.recipe.layers
        who = "the recipe's layers quantize" if is_named else "the recipe quantizes"
        return store_weights(product, f"{who} only its weights", site)
    if product.layout.depth > _DEEPEST:
        return store_weights(product, "its sums could overflow int32", site)
    if scaling != "static" and product.is_conv:
        return store_weights(product, "run-time scales make a Conv slower than float", site)
    weights = site.pinned_constants.get(product.weight)
    number_type = weights.type if weights else NumberType(site.recipe.weight_type)
    is_plain = number_type.bits == 8 and not number_type.is_float8 and not site.recipe.block_size
    if scaling != "static" and not is_plain:
        return store_weights(product, "run-time scales need plain 8-bit integer weights", site)
    return Multiply(product, scaling)


def store_weights(product: Product, reason: str, site: Site) -> Decision:
    return _stored(product.node, {1: product.layout}, reason, site, product)


def _stored(
    node: ir.Node,
    layouts: dict[int, Layout],
    reason: str,
    site: Site,
    product: Product | None = None,
) -> Decision:
    weights = [node.inputs[index] for index in layouts]
    if any(map(site.is_pinned, weights)):
        return KeepFloat(reason)  # an override has a say in how they are stored
    if not product and not all(value and _is_finite(value) for value in weights):
        return KeepFloat("its weights are not finite")
    return StoreWeights(layouts, reason, product)


def _scaling(product: Product, site: Site) -> str:
    recipe = site.recipe
    if stated := recipe.layers.get(name_of(product.node)):
        return stated
    if recipe.base.startswith("weights"):
        return "weights"
    if site.is_pinned(product.data) or (recipe.is_static and product.is_conv):
        return "static"
    if recipe.per_token == "never":
        return "static" if recipe.is_static else "per-tensor"
    if recipe.per_token == "auto" and recipe.is_static and not site.products_only:
        return "static"
    has_rows = site.statistics is not None and product.input_key in site.statistics.rows
    return "" if recipe.per_token == "auto" and has_rows else "per-token"


def _reads_offsets(product: Product, site: Site) -> bool:
    """Smoothing shifts the input of a matrix product. That of a Conv would move its padding."""
    rows = site.statistics.rows.get(product.input_key) if site.statistics else None
    is_stated = product.node.name in site.recipe.layers or site.is_pinned(product.data)
    return bool(product.is_conv and rows and not is_stated and is_offset(rows.low, rows.high))


def _pin_defeats_kernel(product: Product, site: Site) -> str:
    pinned = site.pinned_constants.get(product.weight)
    if pinned is None or pinned.axis is None:
        return ""
    if pinned.axis != product.layout.axis:
        return "its weights' override has scales along an axis that is summed over"
    if product.is_conv and len(np.unique(pinned.zero_point)) > 1:
        return "the integer Conv needs one zero point for all channels"
    return ""


def _irregular_matmul(node: ir.Node, site: Site) -> Decision:
    """Both operands are treated as activations: u8 by u8 cannot saturate."""
    weights = {i: t for i, value in enumerate(node.inputs) if (t := constant_tensor(value))}
    if not weights:
        if site.recipe.placement == "regions":
            return Requantize((0, 1))
        return KeepFloat("a product of two activations loses much in integers, and gains little")
    index, tensor = weights.popitem()
    if not tensor.size:
        return KeepFloat("it is empty")
    if site.recipe.is_static and site.recipe.layers.get(name_of(node), "static") == "static":
        return Requantize((0, 1), When.ALWAYS)
    shape = tuple(tensor.shape.numpy())
    if len(shape) == 1:
        return KeepFloat("its weight is only a vector")
    layout = Layout.along(shape, -1 if index else -2)
    return _stored(node, {index: layout}, "its weight is not a matrix on the right", site)


@rule("ConvTranspose")
def conv_transpose(node: ir.Node, site: Site) -> Decision:
    reason = "onnxruntime has no integer kernel for it"
    weight = constant_array(node.inputs[1])
    if weight is None or not weight.size:
        return KeepFloat(reason)
    return _stored(node, {1: Layout.along(weight.shape, 1)}, reason, site)


@rule("LSTM", "GRU", "RNN")
def recurrent(node: ir.Node, site: Site) -> Decision:
    tensors = {index: tensor for index in (1, 2) if (tensor := constant_tensor(node.inputs[index]))}
    if len(tensors) < 2:
        return KeepFloat("its weights are computed at run time")
    layouts = {i: Layout(tuple(t.shape.numpy()), (0, 1, 2), 2) for i, t in tensors.items()}
    # Few inputs are often raw readings, whose offsets would multiply their weights' errors.
    is_narrow = tensors[1].size <= _NARROW_INPUT * tensors[2].size
    recipe, worth_storing = site.recipe, {2: layouts[2]} if is_narrow else layouts
    if recipe.base.startswith("weights") or recipe.layers.get(name_of(node)) == "weights":
        return _stored(node, worth_storing, "the recipe quantizes only its weights", site)
    stored = _stored(node, layouts, "standard ONNX has no integer kernel for it", site)
    has_kernel = node.op_type == "LSTM" and recipe.format == "qoperator"
    if has_kernel and isinstance(stored, StoreWeights) and not node.attributes.get_int("layout", 0):
        return Recur(layouts)
    return replace(stored, layouts=worth_storing) if isinstance(stored, StoreWeights) else stored


@rule("Gather")
def gather(node: ir.Node, site: Site) -> Decision:
    table = constant_tensor(node.inputs[0])
    if table is None:
        return FollowInput()
    shape = tuple(table.shape.numpy())
    if len(shape) != 2 or node.attributes.get_int("axis", 0) % 2 or not table.size:
        return KeepFloat("it reads a constant that is not a table of rows")
    if not site.recipe.embeddings:
        return KeepFloat("the recipe leaves embeddings in float")
    if table.size < _SMALLEST_TABLE * site.parameter_count:
        return KeepFloat("its table is too small to be worth its error")
    return _stored(node, {0: Layout.along(shape, 0)}, "it only looks rows up", site)


def _is_finite(value: ir.Value) -> bool:
    array = constant_array(value)
    with np.errstate(all="ignore"):
        return array is not None and is_float(value) and bool(np.isfinite(array.sum()))
