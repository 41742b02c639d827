"""Each refinement, on a graph that needs it, judged on samples that calibration has not seen."""

import numpy as np
import pytest

from tests.engine.running import FORMATS, quantized
from tests.graphs import CASES, Builder, Case, judge, outputs_of, sqnr_db


def unseen_db(case, folder, *recipes, calibration=48):
    """Each recipe's SQNR on the samples after the first few, on which it is calibrated."""
    seen, unseen = (
        Case(case.model, {name: rows[part] for name, rows in case.feeds.items()}, -20, False)
        for part in (slice(calibration), slice(calibration, None))
    )
    return [judge(unseen, quantized(seen, folder, **recipe).path) for recipe in recipes]


def correlated(b, *shape, rank=4):
    return b.rng.normal(size=(*shape[:-1], rank)) @ b.rng.normal(size=(rank, shape[-1]))


@pytest.mark.parametrize("width", [96, 1600])  # the second has fewer rows than columns
def test_compensated_rounding_beats_nearest(tmp_path, width):
    b = Builder("correlated")
    x = b.feed("x", correlated(b, 64, 8, width))
    b.output(b.op("MatMul", x, b.weight(width, 32)), [8, 32])
    recipes = [{"base": "weights-int4", "rounding": kind} for kind in ("nearest", "compensated")]
    nearest, compensated = unseen_db(b.finish(), tmp_path, *recipes)
    assert compensated > nearest + 6


def test_bias_correction_cancels_what_rounding_does_to_the_mean(tmp_path):
    b = Builder("offset")
    b.output(b.conv(b.feed("x", b.rng.uniform(0.9, 1, (64, 32, 12, 12))), 32, 8), [8, 12, 12])
    recipes = [{"weight_type": "int4", "bias_correction": is_on} for is_on in (False, True)]
    plain, corrected = unseen_db(b.finish(21), tmp_path, *recipes)
    assert corrected > plain + 5


def with_outlier_channel(width=64, outputs=32):
    b = Builder("outliers")
    gain = np.ones(width)
    gain[3] = 60
    x = b.op("LayerNormalization", b.input(8, width), b.const(gain), b.weight(width))
    weight = b.const(b.random(width, outputs) / gain[:, None])
    b.output(b.op("Add", b.op("MatMul", x, weight), b.weight(outputs)), [8, outputs])
    return b.finish()


@pytest.mark.parametrize("base", ["static", "dynamic"])
def test_smoothing_tames_an_outlier_channel_and_folds_into_the_norm(tmp_path, base):
    case = with_outlier_channel()
    recipes = [{"base": base, "smoothing": is_on} for is_on in (False, True)]
    plain, smoothed = unseen_db(case, tmp_path, *recipes)
    assert smoothed > plain + 10
    assert "Mul" not in quantized(case, tmp_path, base).ops()


def gated_block(gate, residual):
    b = Builder("gated")
    gains = np.geomspace(0.05, 12, 16).reshape(16, 1, 1, 1)
    x = b.op("Conv", b.input(4, 12, 12), b.const(b.random(16, 4, 3, 3) * gains))
    x = b.op("Mul", x, b.op(gate, x)) if "Sigmoid" in gate else b.op(gate, x)
    y = b.op("Conv", x, b.const(b.random(16, 1, 3, 3) / gains), group=16, pads=[1] * 4)
    if residual:
        b.output(b.conv(b.op("Add", x, y), 16, 4), [4, 10, 10])
    b.output(b.conv(y, 16, 4), [4, 10, 10])
    return b.finish()


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize("gate", ["Relu", "HardSwish", "HardSigmoid", "Sigmoid"])
def test_balancing_saves_faint_channels_and_stays_in_integers(tmp_path, gate, residual, form):
    case = gated_block(gate, residual)
    recipes = [{"base": "static", "format": form, "balancing": on} for on in (False, True)]
    plain, balanced = unseen_db(case, tmp_path, *recipes)
    assert balanced > plain + 5
    kernels = quantized(case, tmp_path, **recipes[1]).kernels()
    assert {op for op in kernels if "Linear" not in op} == set()
    assert kernels["QuantizeLinear"] == 1


def loud_tokens():
    b = Builder("loud")
    x = b.rng.normal(size=(64, 8, 64))
    x[:, 0] *= 30
    x = b.feed("x", x)
    for name in "qkv":
        product = b.op("MatMul", x, b.weight(64, 16))
        b.output(b.op("LayerNormalization", product, b.const(np.ones(16)), out=name), [8, 16])
    return b.finish()


@pytest.mark.parametrize("form", FORMATS)
def test_per_token_scales_are_shared_and_keep_quiet_tokens(tmp_path, form):
    recipes = [{"base": "dynamic", "format": form, "per_token": p} for p in ("never", "always")]
    whole, by_token = unseen_db(loud_tokens(), tmp_path, *recipes)
    assert by_token > whole + 15
    result = quantized(loud_tokens(), tmp_path, **recipes[1])
    assert (result.ops()["QuantizeLinear"], result.integer_products()) == (1, 3)


def test_a_row_of_zeros_or_a_loud_neighbour_changes_nothing(tmp_path):
    case = loud_tokens()
    path = quantized(case, tmp_path, "dynamic", per_token="always").path
    row = case.feeds["x"][:1]
    alone, batched = outputs_of(path, [{"x": row}, {"x": np.vstack([row, 0 * row, 99 * row])}])[0]
    np.testing.assert_allclose(batched[:1], alone, atol=1e-5)
    assert np.isfinite(batched).all()


def test_few_samples_that_differ_get_run_time_scales(tmp_path):
    b = Builder("fickle")
    x = b.rng.normal(size=(64, 32, 64)) * b.rng.lognormal(0, 1.5, (64, 1, 64))
    b.output(b.op("MatMul", b.feed("x", x), b.weight(64, 32)), [32, 32])
    static, dynamic = unseen_db(
        b.finish(), tmp_path, {"base": "static"}, {"base": "dynamic"}, calibration=4
    )
    assert dynamic > max(30, static + 10)


def language_model(vocabulary, width=64):
    """One channel is large both in the hidden state and in every row of the tied table."""
    b = Builder("tied")
    table, gain = b.random(vocabulary, width), np.ones(width)
    table[:, 5], gain[5] = 0.5 + 0.01 * table[:, 5], 80
    rows = b.op("Gather", b.const(table), b.feed("ids", b.rng.integers(0, vocabulary, (64, 8))))
    mixed = b.op("MatMul", rows, b.weight(width, width))
    hidden = b.op("LayerNormalization", mixed, b.const(gain), b.weight(width))
    b.output(b.op("MatMul", hidden, b.const(table.T), out="logits"), [8, vocabulary])
    return b.finish()


@pytest.mark.parametrize("form", FORMATS)
def test_a_wide_tied_layer_is_rotated_and_stored_once(tmp_path, form):
    case = language_model(16384)
    rotated, unrotated = unseen_db(
        case,
        tmp_path,
        {"base": "dynamic", "format": form},
        {"base": "dynamic", "format": form, "per_token": "never"},
    )
    assert rotated > max(30, unrotated)
    result = quantized(case, tmp_path, "dynamic", format=form)
    assert "hadamard" in result.constants()
    assert result.path.stat().st_size < 0.16 * case.model.ByteSize()


@pytest.mark.parametrize("transposed", [0, 1])
def test_a_transformers_gemm_gives_float_through_the_quicker_kernel(tmp_path, transposed):
    b = Builder("attending")
    weight = b.weight(*(8, 16)[:: 1 if transposed else -1])
    rows = b.op("Gemm", b.input(16), weight, b.weight(8), transB=transposed)
    scores = b.op("MatMul", rows, b.op("Transpose", rows))
    b.output(b.op("MatMul", b.op("Softmax", scores), rows), [8])
    case = b.finish()
    result = quantized(case, tmp_path)
    judge(case, result.path, 35)
    assert result.kernels()["MatMulIntegerToFloat"] == 1


def test_padding_is_kept_out_of_the_ranges(tmp_path):
    b = Builder("padded")
    mask = np.tile(np.arange(8) < 5, (64, 1)).astype(np.int64)
    x = b.feed("x", b.rng.uniform(-1, 1, (64, 8, 16)) * np.where(mask, 1, 500)[..., None])
    b.output(b.op("MatMul", x, b.weight(16, 8)), [8, 8])
    b.output(b.op("Identity", b.feed("attention_mask", mask)), [8], 7)
    assert quantized(b.finish(), tmp_path).constants()["x_scale"] < 2.01 / 255


def test_4_bit_blocks_run_as_matmulnbits(tmp_path):
    case = with_outlier_channel(128, 256)
    result = quantized(case, tmp_path, "weights-int4")
    judge(case, result.path, 12, False)
    assert result.kernels()["MatMulNBits"] == 1
    assert result.path.stat().st_size < 0.2 * case.model.ByteSize()


def test_stored_weights_are_floats_again_once_loaded(tmp_path):
    result = quantized(CASES["plain_cnn"](), tmp_path, "weights-int8")
    assert not {"Cast", "Mul", "DequantizeLinear"} & set(result.kernels())
    assert sum(array.dtype == np.int8 for array in result.constants().values()) >= 2


def test_an_lstm_gets_integer_weights(tmp_path):
    assert quantized(CASES["lstm"](), tmp_path, "dynamic").kernels()["DynamicQuantizeLSTM"] == 1


def test_fp16_keeps_what_would_overflow_in_float32(tmp_path):
    b = Builder("overflowing")
    large = b.op("MatMul", b.op("MatMul", b.input(16), b.weight(16, 16)), b.const(np.eye(16) * 8e3))
    b.output(b.op("Mul", large, large), [16])
    case = b.finish()
    result = quantized(case, tmp_path, "fp16")
    expected, got = (outputs_of(model, case.samples()) for model in (case.model, result.path))
    assert np.max(expected) > 65504 and sqnr_db(expected, got) > 50
    assert [note.precision for note in result.notes.values()] == ["fp16", "weights", "float"]


@pytest.mark.parametrize("precision", ["float", "weights", "per-token", "per-tensor", "static"])
def test_a_recipe_can_set_one_layers_precision(tmp_path, precision):
    case = CASES["plain_mlp"]()
    name = next(node.name for node in case.model.graph.node if node.op_type in ("Gemm", "MatMul"))
    result = quantized(case, tmp_path, "static", layers={name: precision})
    judge(case, result.path)
    assert result.notes[name].precision == precision
