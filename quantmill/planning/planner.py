"""Graph + statistics + recipe + overrides -> Plan."""

import onnx_ir as ir

from quantmill.calibration.summary import Needs
from quantmill.config.recipe import Recipe
from quantmill.graph.products import name_of, product_of
from quantmill.planning.balancing import plan_balancing
from quantmill.planning.forms import plan_forms
from quantmill.planning.half import decide_half
from quantmill.planning.inputs import plan_inputs
from quantmill.planning.layers import plan_layers
from quantmill.planning.plan import Plan
from quantmill.planning.regions import place
from quantmill.planning.site import Site
from quantmill.planning.streams import find_streams


def make_plan(site: Site) -> Plan:
    """The plan is final only if `site.unseen` is still empty."""
    if site.recipe.base == "fp16":
        return Plan(decide_half(site), set())
    plan = Plan(*place(site), has_many_rows=site.has_attention)
    plan_balancing(plan, site)
    plan_inputs(plan, site)
    plan_forms(plan, site)
    plan_layers(plan, site)
    return plan


def usual_needs(model: ir.Model, *, ranges: bool, rows: bool) -> Needs:
    """What every preset asks of this graph, so that one pass serves all recipes."""
    site = Site(model, Recipe.model_validate("static-fast"))
    plan = Plan(*place(site))
    plan_forms(plan, site)
    products = [product for node in model.graph if (product := product_of(node))]
    distinct = {product.input_key: product for product in products}
    tensors = site.unseen | {name_of(product.data) for product in products}
    streams = find_streams(plan, site)
    by_channel = tensors & {name_of(t) for s in streams for t in (*s.tensors, *s.bridged)}
    return Needs(tensors, list(distinct.values()), ranges, rows, by_channel)
