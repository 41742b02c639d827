"""What a default run publishes, and what its verdict says."""

import numpy as np
import pytest

import quantmill
from tests.evaluation.models import QUICK, save
from tests.jobs import samples, write_model

RANDOM = np.random.default_rng


def quantize(model, data, **keys):
    return quantmill.quantize(model, data, model.with_name("out.onnx"), latency=QUICK, **keys)


def test_one_wrong_row_of_forty_does_not_refuse_a_model_that_is_near_float(tmp_path):
    import onnxruntime

    def answers(path, x):
        return onnxruntime.InferenceSession(path).run(None, {"x": x})[0].argmax(1)

    model, x = write_model(tmp_path / "m.onnx"), RANDOM(1).normal(size=(2000, 32)).astype("f")
    keys = {"recipe": "static", "objective": "size"}
    unchecked = quantize(model, {"x": samples()}, check=False, **keys).model
    labels = answers(model, x)
    changed = labels != answers(unchecked, x)
    rows = [np.flatnonzero(changed)[0], *np.flatnonzero(~changed)[:39]]
    data = {
        "calibration": {"x": samples()},
        "evaluation": {"x": x[rows], "label": labels[rows]},
        "label": "label",
    }
    result = quantize(model, data, **keys)
    assert result.rows[1]["drop"] == pytest.approx(1 / 40)
    assert "too small to tell that drop from zero, so drift decided" in result.verdict
    with pytest.raises(quantmill.OverBudget, match=r"accuracy worse by 2\.50%"):
        quantize(model, data, budget={"gate_on": "estimate"}, **keys)


FOREST = """(float[b, 2] x) => (float[b, 1] y) { y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1,
    nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0],
    nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.0, 0.0, 0.0],
    nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0],
    target_nodeids = [1, 2], target_ids = [0, 0], target_weights = [1.0, 2.0]>(x) }"""
DOUBLE = """(double[b, 2] x) => (double[b, 2] y) {
    w = Constant<value = double[2, 2] {1, 2, 3, 4}>() y = MatMul(x, w) }"""


@pytest.mark.parametrize("text", [FOREST, DOUBLE], ids=["forest", "float64"])
@pytest.mark.parametrize("objective", ["latency", "size"])
def test_a_model_with_nothing_to_quantize_is_not_published(tmp_path, monkeypatch, text, objective):
    import onnx

    monkeypatch.setattr("quantmill.evaluation.gate.FASTER", 2)  # these run in microseconds
    header = '<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]> g '
    onnx.save(onnx.parser.parse_model(header + text), tmp_path / "m.onnx")
    data = {"x": RANDOM(0).normal(size=(80, 2))}
    with pytest.raises(quantmill.OverBudget, match=r"neither smaller nor faster.*no float32 layer"):
        quantize(tmp_path / "m.onnx", data, objective=objective)
    assert not (tmp_path / "out.onnx").exists()


def test_the_verdict_quotes_the_output_that_is_nearest_its_limit(tmp_path):
    text = """(float[b, 64] x) => (float[b, 64] exact, float[b, 300] rounded) {
        exact = Neg(x) rounded = MatMul(x, w) }"""
    model = save(tmp_path / "m.onnx", text, w=RANDOM(0).normal(size=(64, 300)))
    data = {"x": RANDOM(1).normal(size=(80, 64))}
    verdict = quantize(model, data, recipe="weights-int8", objective="size").verdict
    assert "The worst drift is in rounded" in verdict
