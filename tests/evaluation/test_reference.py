"""Streaming a model beside float: output kinds, batches, noise and memory."""

import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from quantmill.config.budget import Budget
from quantmill.evaluation import running
from quantmill.evaluation.gate import judge
from quantmill.evaluation.reference import Reference
from quantmill.graph.sources import locate_model
from quantmill.steps.evaluate import evaluate
from quantmill.steps.load import load
from quantmill.store import Miss, Store
from tests.evaluation.models import (
    Classifier,
    compared,
    cosine_distance,
    job_for,
    linear,
    save,
    sqnr_db,
)

RANDOM = np.random.default_rng


def head(layout):
    """A detector's output: 4 boxes, 10 classes that fire now and then and 10 that never do."""
    random = RANDOM(0)
    odds = random.normal(-9, 1, (40, 20, 300))
    odds[:, :10] += 10 * (random.random((40, 10, 300)) < 0.01)
    odds[:, 10:] -= 5
    x = np.concatenate([random.uniform(0, 640, (40, 4, 300)), 1 / (1 + np.exp(-odds))], 1)
    return (x if layout == "first" else x.transpose(0, 2, 1)).astype(np.float32)


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize(
    ("harmed", "passes"), [(slice(4, None), False), (slice(5, 6), False), (slice(14, None), True)]
)
def test_boxes_cannot_hide_scores_and_silent_classes_do_no_harm(
    store, tmp_path, layout, harmed, passes
):
    x, gains = head(layout), np.ones(24)
    shape = ", ".join(map(str, x.shape[1:]))
    text = f"(float[b, {shape}] x) => (float[b, {shape}] output0) {{ output0 = Mul(x, w) }}"
    along = (-1, 1) if layout == "first" else (-1,)
    model = save(tmp_path / "a.onnx", text, w=gains.reshape(along))
    gains[harmed] = 0
    other = save(tmp_path / "b.onnx", text, w=gains.reshape(along))
    evaluation = compared(store, job_for(model, {"x": x}), other)
    assert evaluation.drifts[0].sqnr_db > 60
    assert judge(Budget(), evaluation).passed == passes


def test_a_small_regression_target_is_judged_beside_a_large_one(store, tmp_path):
    x = RANDOM(0).normal(size=(40, 2)).astype(np.float32)
    model = linear(tmp_path / "a.onnx", np.diag([1e6, 1e-3]), "y")
    other = linear(tmp_path / "b.onnx", np.diag([1e6, 0.5e-3]), "y")
    (drift,) = compared(store, job_for(model, {"x": x}), other).drifts
    assert drift.column_sqnr_db == pytest.approx(sqnr_db(x[:, 1], x[:, 1] / 2), abs=1e-3)


def test_an_output_that_may_be_logits_is_judged_as_logits_too(store, tmp_path):
    x = (RANDOM(0).normal(0, 20, (200, 1)) + RANDOM(1).normal(size=(200, 4))).astype(np.float32)
    model = linear(tmp_path / "a.onnx", np.eye(4), "y")
    other = linear(tmp_path / "b.onnx", np.eye(4)[::-1], "y")  # 23 dB, and every answer is wrong
    reasons = judge(Budget(), compared(store, job_for(model, {"x": x}), other)).reasons
    assert any(reason.startswith("y: KL") for reason in reasons)
    stated = job_for(model, {"x": x}, outputs={"y": "values"})
    assert judge(Budget(), compared(store, stated, other)).passed


def test_every_output_is_judged_by_its_kind(store, tmp_path):
    text = """(float[b, 4] x) => (float[b, 4] logits, float[b, 4] pooler_output,
        float[b, 4] present_key, int64[b] winner, float total) {
        logits = Neg(x) pooler_output = Abs(x) present_key = Mul(x, w)
        moved = Mul(x, v) winner = ArgMax<axis = 1, keepdims = 0>(moved)
        total = ReduceSumSquare<keepdims = 0>(x) }"""
    model = save(tmp_path / "a.onnx", text, w=[1.0], v=[1.0])
    job = job_for(model, {"x": RANDOM(0).normal(size=(40, 4)).astype(np.float32)})
    evaluation = compared(store, job, save(tmp_path / "b.onnx", text, w=[1.0], v=[-1.0]))
    kinds = [drift.output.kind for drift in evaluation.drifts]
    assert kinds == ["logits", "embedding", "values", "labels", "values"]
    assert "winner: agreement 0.00% (at least 98%)" in judge(Budget(), evaluation).reasons
    assert all(reason.startswith("winner") for reason in judge(Budget(), evaluation).reasons)


@pytest.mark.parametrize(("bias", "passes"), [(-np.inf, True), (np.nan, False)])
def test_outputs_must_be_finite_where_floats_are(store, tmp_path, bias, passes):
    text = "(float[b, 3] x) => (float[b, 3] logits) { logits = Add(x, w) }"
    model = save(tmp_path / "a.onnx", text, w=[0, 0, -np.inf])
    job = job_for(model, {"x": RANDOM(0).normal(size=(40, 3)).astype(np.float32)})
    evaluation = compared(store, job, save(tmp_path / "b.onnx", text, w=[0, 0.01, bias]))
    assert judge(Budget(), evaluation).passed == passes
    overflowing = compared(store, job, save(tmp_path / "c.onnx", text, w=[np.inf, 0, -np.inf]))
    assert "NaN or infinity" in judge(Budget(max_kl=1e9), overflowing).reasons[0]


def test_an_output_of_another_shape_is_over_budget(store, tmp_path):
    text = "(float[b, 9] x) => (int64[2, n] kept) { above = Greater(x, w) kept = NonZero(above) }"
    model = save(tmp_path / "a.onnx", text, w=[0.0])
    job = job_for(model, {"x": RANDOM(0).normal(size=(40, 9)).astype(np.float32)})
    assert judge(Budget(), compared(store, job, model)).passed
    evaluation = compared(store, job, save(tmp_path / "b.onnx", text, w=[0.3]))
    assert "in shape" in judge(Budget(), evaluation).reasons[0]


def test_run_time_scales_are_judged_row_by_row(store, tmp_path):
    x = (RANDOM(0).normal(size=(64, 8)) * np.logspace(-2, 2, 64)[:, None]).astype(np.float32)
    x[::7] *= 100
    model = linear(tmp_path / "a.onnx", np.eye(8), "embedding")
    other = save(
        tmp_path / "b.onnx",
        """(float[b, 8] x) => (float[b, 8] embedding) {
        q, scale, zero = DynamicQuantizeLinear(x) embedding = DequantizeLinear(q, scale, zero) }""",
    )
    session = onnxruntime.InferenceSession(other)
    y = np.concatenate([session.run(None, {"x": row[None]})[0] for row in x]).astype(float)
    (drift,) = compared(store, job_for(model, {"x": x}), other).drifts
    assert drift.cosine_distance == pytest.approx(cosine_distance(x, y), rel=1e-3)


@pytest.mark.parametrize(
    "draw",
    [
        "noise = RandomNormalLike(x)",
        "noise = RandomUniform<shape = [8], low = -2.0, high = 2.0>()",
        "p = Sigmoid(x) noise = Bernoulli(p)",
        """yes = Constant<value = bool {1}>() noise = If(yes) <
            then_branch = t () => (float[b, 8] a) { a = RandomNormalLike(x) },
            else_branch = e () => (float[b, 8] c) { c = RandomUniformLike(x) }>""",
    ],
)
def test_a_models_own_noise_is_not_mistaken_for_ours(store, tmp_path, draw):
    def noisy(name, gain, first=""):
        body = f"{first} {draw} sum = Add(x, noise) audio = Mul(sum, w)"
        return save(
            tmp_path / name, f"(float[b, 8] x) => (float[b, 8] audio) {{ {body} }}", w=[gain]
        )

    job = job_for(noisy("a.onnx", 1.0), {"x": RANDOM(0).normal(size=(40, 8)).astype(np.float32)})
    evaluation = compared(store, job, noisy("b.onnx", 1.01, first="spare = Neg(x)"))
    assert evaluation.shared_noise
    # The gain alone gives 40 dB, less the share of the output that is the same in every sample.
    assert 35 < evaluation.drifts[0].sqnr_db < 40


def test_floats_outputs_are_computed_once_and_a_budget_is_no_part_of_the_key(store, tmp_path):
    case = Classifier(tmp_path)
    job, other = case.job(), locate_model(store, str(case.other))
    model, hits = load(store, job), Store(store.root, hits_only=True)
    first = evaluate(store, job, model, other)
    assert evaluate(hits, case.job(budget={"max_drop": 0.5}), model, other) == first
    assert Reference(hits, job, model, "evaluation").compare(case.other) == first
    with pytest.raises(Miss):
        evaluate(hits, case.job(metric="f1"), model, other)
    with pytest.raises(Miss):
        evaluate(hits, case.job(np.roll(case.labels, 1)), model, other)


def test_a_row_limit_draws_from_the_whole_set(store, tmp_path):
    case = Classifier(tmp_path)
    order = case.labels.argsort()
    job = job_for(case.model, {"x": case.x[order], "label": case.labels[order]})
    reference = Reference(store, job, load(store, job), "evaluation", limit=50)
    assert reference.compare(case.other.read_bytes()).samples == 50
    assert {row["label"] for _, row in reference.samples.rows()} == set(range(6))


@pytest.mark.parametrize("stored", [True, False])
def test_memory_is_flat_in_the_number_of_samples(store, tmp_path, monkeypatch, stored):
    if not stored:
        monkeypatch.setattr("quantmill.evaluation.baseline._MAX_STORED_BYTES", 0)
    model = linear(tmp_path / "a.onnx", RANDOM(0).normal(size=(4, 50_000)))

    def peak(rows):
        job = job_for(model, {"x": RANDOM(1).normal(size=(rows, 4)).astype(np.float32)})
        reference = Reference(store, job, load(store, job), "evaluation")
        tracemalloc.start()
        reference.compare(model)
        bytes_ = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return bytes_

    assert peak(400) - peak(40) < 0.05 * 360 * 200_000  # a twentieth of the extra outputs


def test_a_host_that_saturates_judges_other_targets_with_exact_kernels(
    store, tmp_path, monkeypatch
):
    monkeypatch.setattr(running, "saturates", lambda: True)
    text = """(uint8[b, 64] x) => (float[b, 2] y) {
        product = MatMulInteger(x, w) y = Cast<to = 1>(product) }"""
    other = save(tmp_path / "b.onnx", text, w=np.full((64, 2), 127, np.int8))
    text = "(uint8[b, 64] x) => (float[b, 2] y) { wide = Cast<to = 1>(x) y = MatMul(wide, w) }"
    model = save(tmp_path / "a.onnx", text, w=np.full((64, 2), 127.0))
    x = RANDOM(0).integers(200, 256, (40, 64), np.uint8)
    assert compared(store, job_for(model, {"x": x}, target="vnni"), other).exact_kernels
    assert not compared(store, job_for(model, {"x": x}), other).exact_kernels


def test_a_cpu_with_vnni_is_not_taken_to_saturate():
    listing = Path("/proc/cpuinfo")
    if not (listing.exists() and "vnni" in listing.read_text()):
        pytest.skip("this CPU has no VNNI")
    assert not running.saturates()
