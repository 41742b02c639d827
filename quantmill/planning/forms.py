"""Give each tensor that has a static integer form its scale and zero point."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from quantmill.calibration.ranges import estimate_range
from quantmill.errors import BadInput
from quantmill.graph.products import is_float, name_of
from quantmill.graph.values import all_values, constant_array, constant_tensor, is_op
from quantmill.numerics.params import QuantParams, params_from_range
from quantmill.numerics.types import NumberType
from quantmill.overrides.entries import Override
from quantmill.planning.decisions import Clamp, FollowInput, Requantize, Rescale
from quantmill.planning.pins import activation_params
from quantmill.planning.plan import Conversion, Plan
from quantmill.planning.regions import inputs_of, range_source
from quantmill.planning.site import Site


def plan_forms(plan: Plan, site: Site) -> None:
    plan.rounded = set(plan.produced)
    plan.pinned_constants = site.pinned_constants
    for value in all_values(site.model) if site.overrides else ():
        if site.is_pinned(value) and not constant_tensor(value):
            _pin(value, site.overrides[name_of(value)][0], plan, site)
    for node, decision in plan.decisions.items():
        inputs = inputs_of(node, decision)
        for value in inputs:
            if value not in plan.forms:
                plan.forms[value] = _input_form(value, node, plan, site)
        for value in node.outputs:
            if value not in plan.produced or value in plan.forms:
                continue
            match decision:
                case FollowInput() | Clamp():
                    plan.forms[value] = plan.form_for(inputs[0], node)
                case Rescale(factor=factor):
                    before = plan.form_for(inputs[0], node)
                    plan.forms[value] = replace(before, scale=before.scale * np.float32(factor))
                case Requantize(bounds=(low, high)):
                    plan.forms[value] = params_from_range(low, high, site.activation_type)
                case _:
                    source = range_source(value, plan.decisions, site)
                    is_pinned = site.is_pinned(source)
                    form = plan.forms[source] if is_pinned else _own(source, Override(), plan, site)
                    plan.forms[value] = form


def _pin(value: ir.Value, entry: Override, plan: Plan, site: Site) -> None:
    plan.rounded.add(value)
    plan.forms[value] = _own(value, entry, plan, site)
    if second := entry.convert:
        plan.conversions[value] = Conversion(_own(value, second, plan, site), second.recv_nodes)


def _input_form(value: ir.Value, reader: ir.Node, plan: Plan, site: Site) -> QuantParams:
    number_type = site.activation_type
    if value in site.pinned_constants:
        return site.pinned_constants[value]
    if constant_tensor(value):
        seen = site.seen(value)
        # onnxruntime runs s8 by s8 as u8 by s8, where only 7-bit weights are safe.
        narrow = number_type is NumberType.INT8 and is_op(reader, "MatMul")
        return params_from_range(seen.low, seen.high, number_type, reduce_range=narrow)
    inherited = None if value in plan.smoothing else _inherited(value, number_type)
    return inherited or _own(value, Override(), plan, site)


def _inherited(value: ir.Value, number_type: NumberType) -> QuantParams | None:
    """What the user's model has dequantized is not rounded a second time."""
    source = value.producer()
    if source is None or not is_op(source, "DequantizeLinear") or len(source.inputs) < 3:
        return None
    scale, zero_point = map(constant_array, source.inputs[1:])
    if scale is None or zero_point is None or scale.ndim or not is_float(source.inputs[1]):
        return None
    fits = zero_point.dtype == number_type.dtype and scale > 0
    return QuantParams(number_type, scale, zero_point) if fits else None


def _own(value: ir.Value, entry: Override, plan: Plan, site: Site) -> QuantParams:
    recipe = site.recipe

    def calibrated(number_type: NumberType, symmetric: bool) -> tuple[float, float]:
        seen = plan.observed[value] = plan.observed.get(value) or site.seen(value)
        if not (seen.is_finite and (seen.width or entry.rmin or entry.rmax)):
            raise BadInput(
                f"Calibration finds no usable range for {value.name}: it is not finite, or always "
                "zero. Give its override rmin and rmax, or a scale and a zero point."
            )
        # Float8 is as precise for small values as for large ones, so clipping gains nothing.
        clips = seen.may_clip and (recipe.range == "percentile" or not number_type.is_float8)
        return estimate_range(
            seen,
            recipe.range if clips else "minmax",
            levels=2**number_type.bits,
            symmetric=symmetric,
            percentile=recipe.percentile,
        )

    return activation_params(entry, site.activation_type, recipe.symmetric, calibrated)
