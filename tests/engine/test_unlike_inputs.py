"""Models must hold on raw features, and on inputs that calibration has not seen."""

import numpy as np
import pytest

from quantmill.calibration import widening
from tests.engine.running import FORMATS, quantized
from tests.engine.test_refinements import with_outlier_channel
from tests.evaluation.models import sqnr_db
from tests.graphs import Builder, judge, outputs_of


def db_on(case, path, feeds):
    """Against how the output varies between the samples."""
    rows = [dict(zip(feeds, row, strict=True)) for row in zip(*feeds.values(), strict=True)]
    rows = [{name: value[None] for name, value in row.items()} for row in rows]
    return sqnr_db(*(np.vstack(outputs_of(model, rows)[0]) for model in (case.model, path)))


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("base", ["static", "dynamic"])
@pytest.mark.parametrize("units", [1, np.geomspace(1e-3, 1e4, 16)], ids=["alike", "mixed"])
def test_raw_features_with_large_offsets_run_in_integers(tmp_path, base, form, units):
    b = Builder("readings")
    means = np.tile([3000, 0, -200, 0], 4) * units
    x, fresh = (b.rng.normal(size=(2, 200, 16)) * units + means).astype(np.float32)
    weight = b.random(16, 64) / np.reshape(units, (-1, 1))
    first = b.op("Gemm", b.feed("x", x), b.const(weight), b.const(-means @ weight))
    b.output(b.dense(b.op("Relu", first), 64, 4), [4])
    case = b.finish()
    result = quantized(case, tmp_path, base, format=form)
    assert db_on(case, result.path, {"x": fresh}) > 27
    assert result.integer_products() == 2


@pytest.mark.parametrize("end", ["input", "output"])
def test_a_convolution_beside_a_large_offset_stays_out_of_integers(tmp_path, end):
    b = Builder("pressure")
    offset = 1013 * (end == "input")
    x, fresh = b.rng.normal(offset, 1, (2, 64, 2, 8, 8)).astype(np.float32)
    weight = b.random(16, 2, 3, 3)
    maps = b.op("Conv", b.feed("x", x), b.const(weight), b.const(-offset * weight.sum((1, 2, 3))))
    maps = b.op("Relu", b.conv(b.op("Relu", maps), 16, 16))
    last = b.op("Conv", maps, b.weight(1, 16, 1, 1), b.const([1013.0 - offset]))
    b.output(last, [1, 6, 6])
    case = b.finish()
    result = quantized(case, tmp_path, "static")
    assert db_on(case, result.path, {"x": fresh}) > 25
    reasons = [note.reason for note in result.notes.values() if note.op_type == "Conv"]
    assert list(filter(None, reasons)) == [f"its {end} varies too little beside its offset"]


def test_positions_beyond_the_calibration_texts_are_calibrated_too(tmp_path, monkeypatch):
    b = Builder("positions")
    short, long = (b.rng.integers(50, size=(64, length)) for length in (4, 100))
    ids, mask = b.feed("input_ids", short), b.feed("attention_mask", np.ones_like(short))
    positions = b.rng.normal(size=(101, 32)) * np.linspace(0, 5, 101)[:, None]
    places = b.op("Gather", b.const(positions), b.op("CumSum", mask, b.ints(1)))
    words = b.op("Add", b.op("Gather", b.weight(50, 32), ids), places)
    b.output(b.op("MatMul", b.op("Add", words, words), b.weight(32, 8)), ["t", 8])
    case = b.finish()
    for value in case.model.graph.input:
        value.type.tensor_type.shape.dim[1].dim_param = "t"

    def noise(folder):
        path = quantized(case, folder, "static", embeddings=False).path
        feeds = [{"input_ids": long, "attention_mask": np.ones_like(long)}]
        expected, actual = (outputs_of(model, feeds)[0][0] for model in (case.model, path))
        return np.square(expected - actual).mean() / expected.var()

    assert noise(tmp_path) < 1e-3
    monkeypatch.setattr(widening, "made_up_samples", lambda *_: [])
    (tmp_path / "plain").mkdir()
    assert noise(tmp_path / "plain") > 0.1


def test_filters_that_smooth_pictures_hardly_excite_keep_room_for_grain(tmp_path, monkeypatch):
    b = Builder("edges")
    smooth = b.rng.normal(size=(48, 3, 40, 40)).cumsum(2).cumsum(3) / 20
    grainy = (smooth + b.rng.normal(0, 0.3, smooth.shape)).astype(np.float32)
    edges = b.random(8, 3, 1, 1) * np.array([[1, -2, 1], [-2, 4, -2], [1, -2, 1]])
    maps = b.op("Relu", b.op("Conv", b.feed("x", smooth), b.const(edges)))
    b.output(b.conv(maps, 8, 4), [4, 38, 38])
    case = b.finish()
    widened = db_on(case, quantized(case, tmp_path, "static").path, {"x": grainy})
    monkeypatch.setattr(widening, "made_up_samples", lambda *_: [])
    (tmp_path / "plain").mkdir()
    assert (
        widened > db_on(case, quantized(case, tmp_path / "plain", "static").path, {"x": grainy}) + 6
    )


def tied_head(vocabulary=16384, width=64):
    """As in GPT-2, one channel is loud before the last norm, which makes it louder still."""
    b = Builder("tied")
    table, gain, offset = b.random(vocabulary, width), np.ones(width), np.zeros(width)
    table[:, 5], gain[5], offset[5] = 0.2, 17, 1
    rows = b.op("Gather", b.const(table), b.feed("ids", b.rng.integers(0, vocabulary, (64, 8))))
    mixed = b.op("Add", b.op("MatMul", rows, b.weight(width, width)), b.const(4 * offset))
    hidden = b.op("LayerNormalization", mixed, b.const(gain), b.weight(width))
    b.output(b.op("LogSoftmax", b.op("MatMul", hidden, b.const(table.T))), [8, vocabulary])
    return b.finish()


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("build", [with_outlier_channel, tied_head])
def test_without_data_a_norms_gains_tell_its_loud_channels(tmp_path, build, form):
    case = build()
    plain, smoothed = (
        judge(
            case,
            quantized(case, tmp_path, "dynamic", data=False, format=form, smoothing=on).path,
            0,
        )
        for on in (False, True)
    )
    assert smoothed > plain + 3
