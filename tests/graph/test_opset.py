import numpy as np
import onnx
import onnx_ir as ir
import pytest

from quantmill.graph.opset import raise_opset
from quantmill.graph.shapes import infer_shapes
from tests.graphs import CASES, Builder, outputs_of, random_case


def scales(b, factor):
    return b.const([1.0, 1.0, factor, factor])


OLD_FORMS = {
    "upsample": (7, lambda b, x: b.op("Upsample", x, scales=[1.0, 1.0, 2.0, 3.0])),
    "upsample input": (9, lambda b, x: b.op("Upsample", x, scales(b, 1.5), mode="linear")),
    "resize up": (10, lambda b, x: b.op("Resize", x, scales(b, 1.7))),
    "resize down": (10, lambda b, x: b.op("Resize", x, scales(b, 0.7))),
    "resize both ways": (10, lambda b, x: b.op("Resize", x, b.const([1.0, 1.0, 0.7, 1.7]))),
    "resize linear": (10, lambda b, x: b.op("Resize", x, scales(b, 0.7), mode="linear")),
    "batch norm": (
        7,
        lambda b, x: b.op("BatchNormalization", x, *[b.const([0.5] * 4)] * 4, spatial=1),
    ),
    "slice": (9, lambda b, x: b.op("Slice", x, starts=[0, 1], ends=[9, 3])),
    "top k": (9, lambda b, x: b.multi("TopK", x, count=2, k=2)[0]),
    "clip": (10, lambda b, x: b.op("Clip", x, max=0.3)),
    "pad": (10, lambda b, x: b.op("Pad", x, pads=[0, 0, 1, 2] * 2, value=1.5)),
    "scatter": (
        10,
        lambda b, x: b.op("Scatter", x, b.ints([[[[2]]]]), b.const([[[[9.0]]]]), axis=1),
    ),
    "dropout": (11, lambda b, x: b.op("Dropout", x, ratio=0.5)),
    "softmax": (11, lambda b, x: b.op("Softmax", x)),
    "softmax last": (11, lambda b, x: b.op("LogSoftmax", x, axis=3)),
    "hardmax": (11, lambda b, x: b.op("Hardmax", x, axis=-2)),
    "axes": (11, lambda b, x: b.op("Squeeze", b.op("Unsqueeze", x, axes=[-1]), axes=[4])),
    "split sizes": (11, lambda b, x: b.multi("Split", x, count=2, axis=1, split=[1, 3])[1]),
    "split evenly": (13, lambda b, x: b.multi("Split", x, count=2, axis=1)[1]),
    "reduce": (11, lambda b, x: b.op("ReduceMax", b.op("ReduceSum", x, axes=[1]), axes=[-1])),
    "reduce all": (13, lambda b, x: b.op("ReduceMean", x)),
    "roi align": (10, lambda b, x: b.op("RoiAlign", x, b.const([[0.0, 1, 3, 4]]), b.ints([0]))),
    "grid sample": (16, lambda b, x: b.op("GridSample", x, b.weight(1, 2, 2, 2), mode="bicubic")),
    "dft": (17, lambda b, x: b.op("DFT", b.op("ReduceMean", x, axes=[3]))),
    "group norm": (
        18,
        lambda b, x: b.op("GroupNormalization", x, b.weight(2), b.weight(2), num_groups=2),
    ),
}


def assert_raised_alike(proto, samples, version):
    model = ir.from_proto(proto)
    nodes = list(model.graph)
    raise_opset(model, version)
    assert set(nodes) <= set(model.graph)
    assert model.opset_imports[""] == max(version, proto.opset_import[0].version)
    for got, expected in zip(
        *(outputs_of(m, samples) for m in (ir.to_proto(model), proto)), strict=True
    ):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)
    return model


@pytest.mark.parametrize("version", [13, 21])
@pytest.mark.parametrize("form", OLD_FORMS)
def test_old_forms_compute_the_same_in_a_newer_opset(form, version):
    opset, add = OLD_FORMS[form]
    b = Builder(form)
    b.result(add(b, b.input(4, 6, 6)), [None] * 4)
    opsets = [onnx.helper.make_opsetid("", opset)]
    proto = onnx.helper.make_model(b.graph(), opset_imports=opsets, ir_version=7)
    model = assert_raised_alike(proto, [{"x": b.feeds["x"][:1]}], version)
    infer_shapes(model)
    if model.opset_imports[""] > opset:
        onnx.checker.check_model(ir.to_proto(model), full_check=True)


@pytest.mark.parametrize("seed", range(100, 115))
def test_random_graphs_compute_the_same_in_opset_21(seed):
    case = random_case(seed)
    assert_raised_alike(case.model, case.samples()[:2], 21)


def test_nodes_in_subgraphs_are_upgraded():
    case = CASES["if_subgraph"]()
    branch = case.model.graph.node[-1].attribute[0].g
    branch.node[-1].output[0] = "inner"
    result = branch.output[0].name
    branch.node.append(onnx.helper.make_node("ReduceMean", ["inner"], [result], axes=[0]))
    assert_raised_alike(case.model, case.samples()[:2], 19)
