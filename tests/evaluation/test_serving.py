"""A model is judged as it may be served: in batches, on long texts, and with its state fed back."""

import numpy as np
import pytest

from quantmill.config.budget import Budget
from quantmill.errors import BadInput
from quantmill.evaluation.gate import judge
from quantmill.evaluation.states import _stems
from tests.data.sets import write_tokenizer
from tests.evaluation.models import compared, job_for, save

RANDOM = np.random.default_rng


def reasons(evaluation):
    return "; ".join(judge(Budget(), evaluation).reasons)


@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize("width", [8, 40_000])  # the second is too large to be batched for speed
def test_a_loud_row_that_spoils_its_batch_counts(store, tmp_path, width, hooked):
    signature = f"(float[b, {width}] x) => (float[b, {width}] y)"
    model = save(tmp_path / "a.onnx", f"{signature} {{ y = Tanh(x) }}")
    rounding = "q, s, z = DynamicQuantizeLinear(x) r = DequantizeLinear(q, s, z) y = Tanh(r)"
    other = save(tmp_path / "b.onnx", f"{signature} {{ {rounding} }}")
    x = RANDOM(0).normal(size=(40, width)).astype(np.float32)
    x[::5] = 300 * np.sign(x[::5])
    (tmp_path / "hook.py").write_text("def predict(model, row): return model(x=[row['x']])")
    data = {"predict": f"{tmp_path}/hook.py:predict"} if hooked else {}
    job = job_for(model, {"x": x}, data, outputs={"y": "values"})
    found = judge(Budget(), compared(store, job, other)).reasons
    assert found and all(reason.startswith("y in batches") for reason in found)
    assert compared(store, job, model).served == ()


ENCODER = """(int64[b, t] input_ids, int64[b, t] attention_mask) => (float[b, t, 32] hidden) {
    words = Gather(table, input_ids) places = CumSum(attention_mask, one)
    offsets = Gather(positions, places) hidden = Add(words, offsets) }"""


@pytest.mark.parametrize(("max_length", "passes"), [(None, False), (20, True)])
def test_texts_are_judged_up_to_the_length_that_the_model_takes(
    store, tmp_path, max_length, passes
):
    table, positions = RANDOM(0).normal(size=(2, 101, 32))
    model = save(tmp_path / "a.onnx", ENCODER, table=table, positions=positions, one=1)
    positions[80:] = 0
    other = save(tmp_path / "b.onnx", ENCODER, table=table, positions=positions, one=1)
    lines = sorted({" ".join(RANDOM(row).choice(list("abcde"), 6)) for row in range(90)})
    (tmp_path / "short.txt").write_text("\n".join(lines[8:]))
    (tmp_path / "spare.txt").write_text("\n".join(lines[:8]))
    text = {"tokenizer": str(write_tokenizer(tmp_path)), "max_length": max_length}
    sets = {"calibration": str(tmp_path / "spare.txt"), "evaluation": str(tmp_path / "short.txt")}
    evaluation = compared(store, job_for(model, {}, sets | {"text": text}), other)
    assert evaluation.drifts[0].sqnr_db == np.inf
    assert [drift.condition for drift in evaluation.served] == ["on longer texts"]
    assert judge(Budget(), evaluation).passed == passes


@pytest.mark.parametrize(("length", "ids"), [("100", "input_ids"), ("t", "src")])
def test_padded_texts_are_joined_at_a_fixed_length_and_under_any_name(store, tmp_path, length, ids):
    text = ENCODER.replace("b, t", f"b, {length}").replace("input_ids", ids)
    table, positions = RANDOM(0).normal(size=(2, 101, 32))
    model = save(tmp_path / "a.onnx", text, table=table, positions=positions, one=1)
    positions[80:] = 0
    other = save(tmp_path / "b.onnx", text, table=table, positions=positions, one=1)
    mask = np.tile(np.arange(100) < 9, (40, 1)).astype(np.int64)
    job = job_for(
        model, {ids: RANDOM(1).integers(1, 101, mask.shape) * mask, "attention_mask": mask}
    )
    assert reasons(compared(store, job, other)).startswith("hidden on longer texts")


def recurrent(path, gains, state="h", result="h_out", read=(1, 0)):
    """A leaky sum of its inputs, in two columns, of which `y` reads the first."""
    text = f"""(float[b, 2] x, float[b, 2] {state}) => (float[b, 1] y, float[b, 2] {result}) {{
        sum = Add(x, {state}) y = MatMul(sum, read) {result} = Mul(sum, gains) }}"""
    return save(path, text, gains=np.array(gains, float), read=np.array(read, float)[:, None])


def stream(model, state="h", **keys):
    x = RANDOM(0).normal(0.3, 1, (40, 2)).astype(np.float32)
    return job_for(model, {"x": x, state: np.zeros_like(x)}, **keys)


def test_a_state_is_judged_by_what_it_does_when_fed_back(store, tmp_path):
    job = stream(recurrent(tmp_path / "a.onnx", [0.98, 0.98]))
    harmless = compared(store, job, recurrent(tmp_path / "b.onnx", [0.98, 0]))
    assert harmless.drifts[1].sqnr_db < 5
    assert not reasons(harmless)
    drifting = compared(store, job, recurrent(tmp_path / "c.onnx", [0.985, 0.98]))
    assert drifting.drifts[1].sqnr_db > 40
    assert reasons(drifting).startswith("y with its state fed back: SQNR")


@pytest.mark.parametrize(
    "traits",
    [{"result": "present"}, {"result": "h_out", "read": (0, 0)}],
    ids=["no input matches", "nothing reads it"],
)
def test_an_output_that_only_looks_like_a_state_is_values(store, tmp_path, traits):
    job = stream(recurrent(tmp_path / "a.onnx", [1, 1], **traits))
    evaluation = compared(store, job, recurrent(tmp_path / "b.onnx", [1, 0.8], **traits))
    assert f"{traits['result']}: SQNR" in reasons(evaluation)


def test_a_job_can_name_the_input_that_takes_a_state(store, tmp_path):
    model = recurrent(tmp_path / "a.onnx", [0.9, 0.9], result="memory")
    named = stream(model, outputs={"memory": {"input": "h"}})
    assert compared(store, named, model).drifts[1].output.kind == "cache"
    deaf = recurrent(tmp_path / "b.onnx", [0.9, 0.9], result="memory", read=(0, 0))
    with pytest.raises(BadInput, match=r"no input takes it back.*outputs.memory.input"):
        compared(store, stream(deaf, outputs={"memory": "cache"}), deaf)
    with pytest.raises(BadInput, match="there is no input hh"):
        compared(store, stream(model, outputs={"memory": {"input": "hh"}}), model)


@pytest.mark.parametrize(("state", "result"), [("hx", "hy"), ("input_2", "gru_1")])
def test_a_state_under_any_name_is_fed_back(store, tmp_path, state, result):
    job = stream(recurrent(tmp_path / "a.onnx", [0.98, 0.98], state, result), state)
    drifting = recurrent(tmp_path / "b.onnx", [0.99, 0.98], state, result)
    assert "y with its state fed back" in reasons(compared(store, job, drifting))


def test_a_prediction_that_can_be_fed_back_keeps_its_own_limit(store, tmp_path):
    names = "last_price", "next_price"
    job = stream(recurrent(tmp_path / "a.onnx", [0.5, 0.5], *names), names[0])
    other = recurrent(tmp_path / "b.onnx", [0.5, 0], *names)
    assert "next_price: SQNR" in reasons(compared(store, job, other))


STREAMING_HOOK = """
import numpy as np

def predict(model, row):
    state = np.zeros((1, 2), "f")
    for _ in range(60):
        state = model(x=row["x"][None], h=state)["h_out"]
"""


def test_a_hook_that_feeds_a_state_back_feeds_each_model_its_own(store, tmp_path):
    (tmp_path / "hooks.py").write_text(STREAMING_HOOK)
    model = recurrent(tmp_path / "a.onnx", [0.98, 0.98])
    job = stream(model, data={"predict": f"{tmp_path}/hooks.py:predict"})
    assert not reasons(compared(store, job, recurrent(tmp_path / "b.onnx", [0.98, 0])))
    drifting = compared(store, job, recurrent(tmp_path / "c.onnx", [0.99, 0.98]))
    assert reasons(drifting).startswith("y: SQNR")


DECODER = """(int64[b, t] input_ids, int64[b, n] attention_mask,
    float[b, 1, p, 8] "past_key_values.0.key")
    => (float[b, t, 8] logits, float[b, 1, n, 8] "present.0.key") {
    words = Gather(table, input_ids) keys = Unsqueeze(words, one)
    all = Concat<axis = 2>("past_key_values.0.key", keys) "present.0.key" = Mul(all, gain)
    context = ReduceMean<axes = [2], keepdims = 0>(all) logits = Add(words, context) }"""


@pytest.mark.parametrize(("gain", "passes"), [(1.001, True), (0.0, False)])
def test_a_decoder_is_judged_through_its_own_cache(store, tmp_path, gain, passes):
    weights = {"table": RANDOM(0).normal(0, 3, (50, 8)), "one": [1]}
    model = save(tmp_path / "a.onnx", DECODER, gain=1.0, **weights)
    ids = RANDOM(1).integers(50, size=(40, 6))
    job = job_for(model, {"input_ids": ids, "attention_mask": np.ones_like(ids)})
    evaluation = compared(store, job, save(tmp_path / "b.onnx", DECODER, gain=gain, **weights))
    assert [drift.output.kind for drift in evaluation.drifts] == ["logits", "cache"]
    assert evaluation.drifts[0].kl == 0
    assert judge(Budget(), evaluation).passed == passes


@pytest.mark.parametrize(
    ("output", "taker", "matches"),
    [
        ("present.3.key", "past_key_values.3.key", True),
        ("present.3.decoder.value", "past_key_values.3.decoder.value", True),
        ("present_10", "past_10", True),
        ("stateN", "state", True),
        ("hn", "h0", True),
        ("c_out", "c_in", True),
        ("new_cache", "cache", True),
        ("present.3.key", "past_key_values.3.value", False),
        ("present.1.key", "past_key_values.10.key", False),
        ("present_1", "past_10", False),
        ("hn", "c", False),
        ("past_due", "x", False),
    ],
)
def test_names_pair_a_state_with_its_input(output, taker, matches):
    assert bool(_stems(output) & _stems(taker)) == matches


def test_every_frame_of_a_whole_feed_is_compared(store, tmp_path):
    text = """(float[frames, 4] x, float[1, 4] w) => (float[frames, 4] y) {
        s = Add(x, w) y = Mul(s, g) }"""
    model = save(tmp_path / "a.onnx", text, g=np.ones((6, 1)))
    other = save(tmp_path / "b.onnx", text, g=np.linspace(1, 0, 6)[:, None])
    x = RANDOM(0).normal(size=(40, 6, 4)).astype(np.float32)
    assert "SQNR" in reasons(compared(store, job_for(model, {"x": x, "w": x[:, :1]}), other))
