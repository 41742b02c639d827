"""Graphs that break quantizers silently, under every preset and in both formats."""

import onnx
import pytest

from quantmill.graph.protos import all_nodes
from tests.engine.running import FORMATS, WEIGHTED, quantized
from tests.graphs import CASES, judge

UNKNOWN_RANGE = "calibration saw its input only as zero, or never, so its range is unknown"
NO_KERNEL = "onnxruntime has no integer kernel for it"
COMPUTED = "its weights or its bias are computed at run time"
NOT_IN_INTEGERS = {
    "zero_range_activation": [UNKNOWN_RANGE],
    "if_branch_never_taken": [UNKNOWN_RANGE],
    "empty_tensors": [UNKNOWN_RANGE],
    "already_quantized": ["it is already quantized"],
    "conv_transpose_groups": [NO_KERNEL],
    "shared_weight_batchnorm": [NO_KERNEL],
    "split_mixed_ranges": ["its output channels differ too much in size to share one scale"],
    "computed_weights": [COMPUTED, COMPUTED],
}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("base", ["static-fast", "static"])
@pytest.mark.parametrize("name", CASES)
def test_static_presets_stay_near_float_and_run_in_integers(tmp_path, name, base, form):
    case = CASES[name]()
    result = quantized(case, tmp_path, base, format=form)
    judge(case, result.path)
    layers = [note for note in result.notes.values() if note.op_type in WEIGHTED]
    reasons = [note.reason for note in layers if note.reason and "two activ" not in note.reason]
    assert reasons == NOT_IN_INTEGERS.get(name, [])
    assert result.integer_products() >= result.promised_products()
    if form == "qdq":
        own = {node.domain for node in all_nodes(case.model)}
        assert {node.domain for node in all_nodes(result.model)} <= {"", *own}
        onnx.checker.check_model(result.path)


@pytest.mark.parametrize(
    ("base", "form", "floor"),
    [
        ("dynamic", "qoperator", None),
        ("dynamic", "qdq", None),
        ("weights-int8", "qoperator", None),
        ("weights-int4", "qoperator", 8),
        ("weights-int4", "qdq", 8),
        ("fp16", "qoperator", None),
    ],
)
@pytest.mark.parametrize("name", CASES)
def test_other_presets_stay_near_float(tmp_path, name, base, form, floor):
    case = CASES[name]()
    judge(case, quantized(case, tmp_path, base, format=form).path, floor, integer_ops=False)


@pytest.mark.parametrize("base", ["dynamic", "weights-int8", "fp16"])
@pytest.mark.parametrize("name", ["plain_cnn", "plain_mlp", "mask_neg_inf", "if_subgraph", "lstm"])
def test_these_presets_need_no_data(tmp_path, name, base):
    case = CASES[name]()
    judge(case, quantized(case, tmp_path, base, data=False).path, integer_ops=False)


@pytest.mark.parametrize("base", ["static", "dynamic", "weights-int4"])
def test_a_recipe_gives_the_same_bytes_from_another_store(tmp_path, base):
    first, second = (quantized(CASES["plain_cnn"](), tmp_path / side, base) for side in "ab")
    assert first.path.read_bytes() == second.path.read_bytes()
