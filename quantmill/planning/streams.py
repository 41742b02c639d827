"""Streams: integer tensors between convolutions whose channels can only be rescaled together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import onnx_ir as ir

from quantmill.graph.products import Product, is_float, readers
from quantmill.graph.values import constant_tensor, is_op
from quantmill.planning.decisions import Clamp, Multiply, Rescale, integer_inputs
from quantmill.planning.plan import Plan
from quantmill.planning.regions import inputs_of
from quantmill.planning.site import Site

_GATES = ("Sigmoid", "HardSigmoid")
_BY_CHANNEL = (
    *("LeakyRelu", "HardSwish"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "ReduceMean"),
)
SIGMOID_REACH = 8.0  # beyond it, a sigmoid is within a tenth of a step of 0 or 1


@dataclass
class Stream:
    tensors: list[ir.Value] = field(default_factory=list)
    sources: list[Product] = field(default_factory=list)
    sinks: dict[ir.Value, list[Product]] = field(default_factory=dict)
    bridged: list[ir.Value] = field(default_factory=list)  # from other streams, into this one
    has_float_edge: bool = False  # where a Mul has to apply or undo the scaling


def find_streams(plan: Plan, site: Site) -> Iterator[Stream]:
    links = {node: _linked(node, plan) for node in plan.decisions}
    visited: set[ir.Value] = set()
    products = (d.product for d in plan.decisions.values() if isinstance(d, Multiply))
    for seed in (end for p in products if p.is_conv for end in (p.data, p.output)):
        if seed in visited:
            continue
        tensors = [seed]
        visited.add(seed)
        for tensor in tensors:
            for neighbour in (tensor.producer(), *readers(tensor)):
                if neighbour and tensor in links[neighbour]:
                    added = [v for v in links[neighbour] if v not in visited]
                    tensors += added
                    visited.update(added)
        if stream := _as_stream(tensors, links, plan, site):
            yield stream


def _linked(node: ir.Node, plan: Plan) -> list[ir.Value]:
    """An integer node's output, and the inputs whose channel scales it passes on."""
    decision, output = plan.decisions[node], node.outputs[0]
    inputs = inputs_of(node, decision)
    if output not in plan.produced:
        return []
    if is_op(node, "Mul"):
        inputs = [value for value in inputs if not (constant_tensor(value) or _is_gate(value))]
        passes = len(inputs) == 1
    elif is_op(node, "Add"):
        inputs, passes = [value for value in inputs if value not in bridged(node, plan)], True
    elif isinstance(decision, Clamp):
        passes = decision.low == 0
    elif is_op(node, "Flatten", "Reshape", "Squeeze"):  # of one value for each channel
        shapes = (inputs[0].shape, output.shape)
        passes = all(shape and all(length == 1 for length in shape[2:]) for shape in shapes)
    else:
        passes = isinstance(decision, Rescale) or is_op(node, *_BY_CHANNEL)
    if is_op(node, "Add", "Mul"):  # broadcasting must not move the channels to another axis
        passes &= all(len(value.shape or ()) == len(output.shape or ()) for value in inputs)
    return list(dict.fromkeys([output, *inputs])) if passes else []


def bridged(node: ir.Node, plan: Plan) -> list[ir.Value]:
    """The operands of an integer Add that keep scales of their own, and are rescaled for it.

    A depthwise Conv cannot average the noise of a faint channel away, so its input does so.
    """

    def feeds_depthwise(value: ir.Value) -> bool:
        decisions = (plan.decisions[reader] for reader in readers(value))
        return any(isinstance(d, Multiply) and d.product.is_depthwise for d in decisions)

    output = node.outputs[0]
    if not is_op(node, "Add") or output not in plan.produced or not output.shape:
        return []
    return [
        value
        for value in node.inputs
        if value and value.shape and feeds_depthwise(value)
        if len(value.shape) == len(output.shape) and value.shape[1] == output.shape[1]
    ]


def _is_gate(value: ir.Value) -> bool:
    source = value.producer()
    return source is not None and is_op(source, *_GATES)


def _as_stream(
    tensors: list[ir.Value], links: dict[ir.Node, list[ir.Value]], plan: Plan, site: Site
) -> Stream | None:
    stream, first = Stream(tensors), tensors[0].shape
    for tensor in tensors:
        shape, producer = tensor.shape, tensor.producer()
        if not (first and shape and len(shape) > 1 and shape[1] == first[1] and is_float(tensor)):
            return None
        if site.is_pinned(tensor) or constant_tensor(tensor):
            return None
        stream.has_float_edge |= tensor.is_graph_output() or tensor not in plan.produced
        if producer and tensor in plan.produced and not links[producer]:
            source = _tunable(producer, plan, site)
            if not (source and source.is_conv):
                return None
            stream.sources.append(source)
        stream.bridged += bridged(producer, plan) if producer else []
        for node in readers(tensor):
            used = [index for index, value in enumerate(node.inputs) if value is tensor]
            if sink := _tunable(node, plan, site):
                if not sink.is_conv and len(shape) != 2:
                    return None
                stream.sinks.setdefault(tensor, []).append(sink)
            elif isinstance(plan.decisions[node], Multiply):
                return None
            elif not set(used) & set(integer_inputs(plan.decisions[node])):
                stream.has_float_edge = True
            elif is_op(node, "HardSwish", *_GATES):
                if len(shape) < 3:  # a depthwise Conv restores the scale for the gate
                    return None
            elif tensor not in links[node] and tensor not in bridged(node, plan):
                return None
    return stream


def _tunable(node: ir.Node, plan: Plan, site: Site) -> Product | None:
    decision = plan.decisions[node]
    if isinstance(decision, Multiply) and decision.scaling == "static":
        return decision.product if site.owns_weight(decision.product) else None
    return None


def lowest_that_matters(tensor: ir.Value) -> float:
    """Below this, `x * gate(x)` is zero whatever x is."""
    nodes = readers(tensor)
    gates = [node for node in nodes if is_op(node, *_GATES)]
    if tensor.is_graph_output():
        return -math.inf
    if all(is_op(node, "HardSwish") for node in nodes):
        return -3.1
    if len(gates) != 1 or not all(
        node is gates[0] or (is_op(node, "Mul") and gates[0].outputs[0] in node.inputs)
        for node in nodes
    ):
        return -math.inf
    if is_op(gates[0], "Sigmoid"):
        return -SIGMOID_REACH
    attributes = gates[0].attributes
    return min(-1.03 * attributes.get_float("beta", 0.5) / attributes.get_float("alpha", 0.2), 0)


def ceiling_of(tensor: ir.Value, plan: Plan) -> float:
    """Where the Clip that makes this tensor ends it, as Relu6 does."""
    source = tensor.producer()
    decision = plan.decisions[source] if source else None
    return decision.high if isinstance(decision, Clamp) else math.inf
