"""Hard cases with subgraphs, functions and sequences."""

import numpy as np
from onnx import TensorProto, helper

from tests.graphs.builder import FLOAT, INT64, SAMPLES, Builder, case

BOOL = TensorProto.BOOL


def alternating(b, name="flag", period=2):
    """A condition from an input of its own, so that rounding cannot flip it."""
    flag = b.feed(name, np.arange(SAMPLES, dtype=np.int64) % period)
    return b.op("Cast", b.op("ReduceMax", flag, keepdims=0), to=BOOL)


def loop_body(b, width):
    """A body whose condition passes through, and its carried state."""
    body = Builder(b.name, "body_")
    body.declare("step", [], INT64)
    body.result(body.op("Identity", body.declare("go", [], BOOL)), [], BOOL)
    return body, body.declare("state", ["batch", width])


@case
def loop_carried_state(b):
    """A Loop's state grows with each turn, and the body reads an outer weight."""
    shared = b.const(np.eye(8) * 1.5 + b.random(8, 8) * 0.3)
    body, state = loop_body(b, 8)
    grown = body.op("MatMul", state, shared)
    body.output(grown, [8])
    body.output(body.dense(grown, 8, 4), [4])
    last, steps = b.multi("Loop", b.ints(3), "", b.input(8), count=2, body=body.graph())
    b.output(last, [8])
    b.result(steps, [3, "batch", 4])
    return b.finish()


@case
def loop_varying_trips(b):
    """A Loop runs zero to three times, depending on the sample."""
    trips = b.feed("trips", np.arange(SAMPLES, dtype=np.int64) % 4)
    body, state = loop_body(b, 8)
    body.output(body.op("Tanh", body.dense(state, 8, 8)), [8])
    start = b.dense(b.input(16), 16, 8)
    count = b.op("ReduceMax", trips, keepdims=0)
    b.output(b.op("Loop", count, b.const(np.True_), start, out="y", body=body.graph()), [8])
    return b.finish()


@case
def scan_recurrence(b):
    """A recurrent cell in a Scan that walks axis 1 and stacks along it."""
    body = Builder(b.name, "body_")
    state, item = body.declare("state", ["batch", 8]), body.declare("item", ["batch", 6])
    mixed = body.op("Add", body.dense(item, 6, 8), body.op("MatMul", state, body.weight(8, 8)))
    hidden = body.op("Tanh", mixed)
    body.output(hidden, [8])
    body.output(body.op("Identity", hidden), [8])
    axes = {"num_scan_inputs": 1, "scan_input_axes": [1], "scan_output_axes": [1]}
    operands = b.input(8, name="start"), b.input(5, 6)
    last, steps = b.multi("Scan", *operands, count=2, body=body.graph(), **axes)
    b.output(last, [8])
    b.output(steps, [5, 8])
    return b.finish()


@case
def if_same_names(b):
    """Both branches use the same names, for tensors whose ranges are 100 times apart."""
    x, branches = b.input(16), {}
    for key, gain in [("then_branch", 1.0), ("else_branch", 100.0)]:
        sub = Builder(b.name, "branch_")
        hidden = sub.op("MatMul", x, sub.const(b.random(16, 16) * gain))
        sub.output(sub.op("MatMul", hidden, sub.const(b.random(16, 8) / gain)), [8])
        branches[key] = sub.graph()
    b.output(b.op("If", alternating(b), out="y", **branches), [8])
    return b.finish()


@case
def if_branch_never_taken(b):
    """Calibration never sees one branch, whose layers therefore have no ranges."""
    hidden, branches = b.dense(b.input(16), 16, 16), {}
    for key in ("then_branch", "else_branch"):
        sub = Builder(b.name, f"{key}_")
        sub.output(sub.dense(sub.op("Relu", hidden), 16, 8), [8])
        branches[key] = sub.graph()
    b.output(b.op("If", alternating(b, period=1), out="y", **branches), [8])
    return b.finish()


@case
def if_inside_loop(b):
    """A layer two scopes down reads an activation and a weight of the main graph."""
    outer, weight = b.dense(b.input(8), 8, 8), b.weight(8, 8)
    body, state = loop_body(b, 8)
    taken, skipped = Builder(b.name, "then_"), Builder(b.name, "else_")
    taken.output(taken.op("Add", taken.op("MatMul", state, weight), outer), [8])
    skipped.output(skipped.op("Identity", state), [8])
    branches = {"then_branch": taken.graph(), "else_branch": skipped.graph()}
    body.output(body.op("If", body.op("Cast", "step", to=BOOL), **branches), [8])
    b.output(b.op("Loop", b.ints(3), "", outer, out="y", body=body.graph()), [8])
    return b.finish()


@case
def if_constant_result(b):
    """One branch returns a Constant, and the other a Conv followed by BatchNormalization."""
    b.batch = 1
    x = b.input(3, 4, 4)
    computed, fixed = Builder(b.name, "then_"), Builder(b.name, "else_")
    computed.batch = fixed.batch = 1
    statistics = *(b.weight(4) for _ in range(3)), b.const(np.full(4, 0.1))
    computed.output(computed.op("BatchNormalization", computed.conv(x, 3, 4), *statistics), [4] * 3)
    value = helper.make_tensor("value", FLOAT, [1, 4, 4, 4], b.random(64))
    fixed.output(fixed.op("Constant", value=value), [4] * 3)
    chosen = b.op("If", alternating(b), then_branch=computed.graph(), else_branch=fixed.graph())
    b.output(b.conv(chosen, 4, 4, "y"), [4] * 3)
    return b.finish()


@case
def nested_functions(b):
    """A function calls another twice, and hands an attribute down."""
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]

    def with_slope(node, name):
        reference = helper.make_attribute_ref(name, 1)
        reference.ref_attr_name = "slope"
        node.attribute.append(reference)
        return node

    layer = [
        helper.make_node("MatMul", ["x", "w"], ["t"]),
        with_slope(helper.make_node("LeakyRelu", ["t"], ["y"]), "alpha"),
    ]
    block = [
        with_slope(helper.make_node("Layer", [data, "w"], [result], domain="local"), "slope")
        for data, result in [("x", "t"), ("t", "y")]
    ]
    for name, nodes in [("Layer", layer), ("Block", block)]:
        function = helper.make_function("local", name, ["x", "w"], ["y"], nodes, opsets, ["slope"])
        b.functions.append(function)
    b.output(b.op("Block", b.input(16), b.weight(16, 16), domain="local", slope=0.3), [16])
    return b.finish()


@case
def sequence_between_layers(b):
    """Activations travel through a sequence, which no range describes."""
    parts = b.op("SplitToSequence", b.dense(b.input(16), 16, 16), b.ints(4), axis=1)
    first = b.op("SequenceAt", parts, b.ints(0))
    joined = b.op("ConcatFromSequence", b.op("SequenceInsert", parts, first), axis=1)
    b.output(b.dense(joined, 20, 8, "y"), [8])
    return b.finish()


@case
def fp16_subgraph(b):
    """A float16 model with a Cast and a weight inside a branch."""
    b.dtype = np.float16
    hidden, branches = b.dense(b.input(16), 16, 16), {}
    for key in ("then_branch", "else_branch"):
        sub = Builder(b.name, f"{key}_")
        sub.dtype = np.float16
        wide = sub.op("Tanh", sub.op("Cast", hidden, to=FLOAT))
        sub.output(sub.dense(sub.op("Cast", wide, to=TensorProto.FLOAT16), 16, 8), [8])
        branches[key] = sub.graph()
    b.output(b.op("If", alternating(b), out="y", **branches), [8])
    return b.finish()
