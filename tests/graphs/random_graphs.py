"""Seeded random graphs over every operator that has a quantization rule.

Each step is run as it is added, once exactly and once with 8-bit noise on every tensor. A step
that onnxruntime refuses, or that amplifies the noise, is dropped. So a result far from float is
the quantizer's fault, and not the graph's.
"""

import numpy as np
from onnx import ValueInfoProto, helper

from quantmill.graph.sessions import RUNTIME_ERRORS
from tests.graphs.builder import INT64, Builder
from tests.graphs.judging import session_of, sqnr_db
from tests.graphs.random_steps import STEPS, Draw

_SAMPLES = 32
_CONDITIONED_DB = 27  # what a tensor must keep under simulated noise; the case demands 15
_LARGEST = 4000  # elements in a sample


def random_case(seed, steps=None):
    """A case with `steps` steps of one or a few nodes each; by default, 3 to 10."""
    b = Builder(f"random_{seed}")
    rng = b.rng
    opset = int(rng.choice([13, 14, 17, 18, 19, 21]))
    spatial = rng.integers(3, 9, rng.choice([0, 1, 2, 2, 2, 3]))
    shape = (_SAMPLES, rng.choice([2, 3, 4, 6, 8]) * (1 if len(spatial) else 3), *spatial)
    x = b.feed("x", rng.uniform(rng.choice([-1, 0]), 1, shape) * rng.choice([1, 3]))
    exact, noisy = {x: b.feeds[x]}, {x: _rounded(b.feeds[x])}
    wanted, added = steps or rng.integers(3, 11), 0
    while added < wanted:
        floats = [name for name, array in exact.items() if array.dtype.kind == "f"]
        x = floats[-1] if rng.random() < 0.8 else floats[rng.integers(len(floats))]
        first_node, first_constant = len(b.nodes), len(b.initializers)
        step = STEPS[rng.integers(len(STEPS))]
        result = step(Draw(b, opset, x, {name: exact[name] for name in floats}))
        values = result and _try(b, first_node, first_constant, opset, result, exact, noisy)
        if values:
            exact[result], noisy[result] = values
            added += 1
        else:
            del b.nodes[first_node:], b.initializers[first_constant:]
    consumed = {name for node in b.nodes for name in node.input}
    for name, array in list(exact.items())[1:]:
        if name not in consumed or rng.random() < 0.1:
            b.output(name, array.shape[1:], None if array.dtype.kind == "f" else INT64)
    return b.finish(opset, min_sqnr_db=15, integer_ops=False)


def _try(b, first_node, first_constant, opset, result, exact, noisy):
    """The step's exact and noisy results, or None if it is invalid or ill-conditioned."""
    nodes = b.nodes[first_node:]
    names = [name for name in exact if any(name in node.input for node in nodes)]
    inputs = [helper.make_tensor_value_info(n, 1, [None, *exact[n].shape[1:]]) for n in names]
    outputs, constants = [ValueInfoProto(name=result)], b.initializers[first_constant:]
    graph = helper.make_graph(nodes, "step", inputs, outputs, constants)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    try:
        session = session_of(model, optimize=False)
        (value,), (rough,) = (session.run(None, {n: s[n] for n in names}) for s in (exact, noisy))
    except RUNTIME_ERRORS:
        return None
    inferred = session.get_outputs()[0].shape[1:]
    if any(isinstance(a, int) and a != n for a, n in zip(inferred, value.shape[1:], strict=False)):
        return None  # ONNX and onnxruntime disagree on this shape
    if value.dtype.kind != "f":
        return (value, rough) if np.array_equal(value, rough) else None
    if value.ndim < 2 or len(value) != _SAMPLES or not 1 < value[0].size <= _LARGEST:
        return None
    if not np.isfinite([value, rough]).all() or value.std(axis=0).mean() < 0.01:
        return None
    rough = _rounded(rough)
    return (value, rough) if sqnr_db(value, rough) >= _CONDITIONED_DB else None


def _rounded(array):
    step = (max(array.max(), 0) - min(array.min(), 0)) / 255 or 1
    return np.rint(array / step) * step
