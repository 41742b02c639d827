"""A row is what the model would be fed, and equal rows are one sample."""

import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import quantmill
from quantmill.config.data import DataConfig
from quantmill.data.feeds import Feeder
from quantmill.data.fingerprint import fingerprint
from quantmill.data.samples import open_samples
from quantmill.errors import BadInput
from tests.data.sets import interface, labels, stacked, write_tokenizer
from tests.data.test_splits import MODEL, numbers, parts
from tests.jobs import samples, write_model

PAIR = interface(a=["n"], b=["n"])
PICTURE = interface(x=["n", 3, 2, 2])
TOKENS = interface(input_ids=("int64", ["n", "t"]), attention_mask=("int64", ["n", "t"]))


def held_out(model, **settings):
    return open_samples(DataConfig(**settings), model, "evaluation")


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("form", ["float64", "csv", "jsonl", "parquet", "folder"])
def test_a_copy_in_another_form_is_not_held_out(tmp_path, form):
    a, b = np.arange(50, dtype="f"), np.float32([0.1, 0] * 25)
    np.savez(tmp_path / "e.npz", a=a, b=b)
    table = pd.DataFrame({"id": range(900, 910), "B": [0.1, -0.0] * 5, "A": range(10)})
    path = tmp_path / f"c.{form}"
    if form == "float64":
        np.savez(path := tmp_path / "c.npz", a=a[:10].astype(float), b=b[:10].astype(float))
    elif form == "jsonl":
        write_lines(path, table.to_dict("records"))
    elif form == "folder":
        path.mkdir()
        for index in range(10):
            np.savez(path / f"{index}.npz", a=a[index : index + 1], b=b[index : index + 1])
    else:
        getattr(table, f"to_{form}")(path, index=False)
    found = held_out(PAIR, calibration=path, evaluation=tmp_path / "e.npz")
    assert stacked(found, "a").tolist() == list(range(10, 50))


def test_repeats_are_split_as_the_distinct_rows_would_be(tmp_path):
    path = numbers(tmp_path / "d.npz", np.tile(np.arange(100), 20), id=np.arange(2000))
    assert parts(path=path) == parts(path=numbers(tmp_path / "once.npz", range(100)))
    found = held_out(MODEL, path=path)
    assert (len(found), found.distinct, found.repeats) == (50, 50, 1900)


def test_a_set_without_repeats_is_split_as_in_stored_runs(tmp_path):
    calibration, _, _ = parts(path=numbers(tmp_path / "d.npz", range(40)))
    assert calibration == {0, 7, 11, 14, 25, 29, 30, 37}


def test_too_few_distinct_rows_are_refused_as_repeats(tmp_path):
    with pytest.raises(BadInput, match=r"has 20 samples \(380 more rows are repeats"):
        held_out(MODEL, path=numbers(tmp_path / "d.npz", np.repeat(np.arange(20), 20)))


@pytest.mark.parametrize("labelled", [False, True])
def test_repeats_do_not_count_towards_what_the_gate_needs(tmp_path, labelled):
    evaluation = {"x": np.repeat(samples()[:10], 8, 0), "y": np.arange(80) % 8}
    data = {"calibration": {"x": samples(1)}, "evaluation": evaluation}
    model = write_model(tmp_path / "float.onnx")
    with pytest.raises(BadInput, match=r"gives 10 held-out samples \(70 more rows are repeats"):
        quantmill.quantize(model, data | {"label": "y" if labelled else None}, tmp_path / "o.onnx")


def test_a_limit_counts_distinct_unseen_rows(tmp_path):
    sets = {
        "calibration": numbers(tmp_path / "c.npz", range(60)),
        "evaluation": numbers(tmp_path / "e.npz", np.arange(1000) % 100),
    }
    assert parts(**sets, limit={"evaluation": 40})[2] == set(range(60, 100))


@pytest.mark.parametrize("labelled", [False, True])
def test_rows_that_groups_share_lie_on_one_side_and_so_do_the_groups(tmp_path, labelled):
    who = np.arange(900) // 3
    x = np.where(np.arange(900) % 3, np.arange(900) % 450, -1)  # all share a row; pairs share all
    path = numbers(tmp_path / "d.npz", x, who=who, y=np.arange(900) % 7)
    config = DataConfig(path=path, group="who", label="y" if labelled else None)
    kept, held = (open_samples(config, MODEL, part) for part in ("calibration", "evaluation"))
    for column in ("x", "who"):
        assert not {r[column] for _, r in kept.rows()} & {r[column] for _, r in held.rows()}
    assert kept.distinct + held.distinct == 301 and min(kept.distinct, held.distinct) > 140


def test_equal_inputs_with_different_labels_all_count_but_as_one_group(tmp_path):
    x, y = np.arange(1000) // 10, (np.arange(1000) % 10 < 9).astype(int)
    found = held_out(MODEL, path=numbers(tmp_path / "d.npz", x, y=y), label="y")
    assert (len(found), found.distinct, np.mean(labels(found))) == (500, 50, 0.9)
    groups = np.concatenate([batch.groups for batch in found.batches(7)])
    assert set(Counter(zip(groups, stacked(found, "x"), strict=True)).values()) == {10}
    assert len(set(groups)) == 50


def test_copies_that_agree_on_their_label_are_dropped(tmp_path):
    rows = [f"{x},{x % 2}\n{x}.0,{x % 2}.0\n" for x in range(100)]
    (tmp_path / "d.csv").write_text("x,y\n" + "".join(rows))
    assert len(held_out(MODEL, path=tmp_path / "d.csv", label="y")) == 50


def test_padding_does_not_make_tokens_new(tmp_path):
    def padded(count, before, after, filler):
        for word in range(count):
            yield {
                "input_ids": [filler] * before + [1, word, 2] + [filler] * after,
                "attention_mask": [0] * before + [1] * 3 + [0] * after,
            }

    calibration = write_lines(tmp_path / "c.jsonl", padded(10, 0, 5, 0))
    evaluation = write_lines(tmp_path / "e.jsonl", padded(50, 2, 0, 7))
    assert len(held_out(TOKENS, calibration=calibration, evaluation=evaluation)) == 40


def test_texts_that_tokenize_alike_are_repeats(tmp_path):
    texts = [f"a{' ' * index} unknown{index} b {'c ' * index}" for index in range(50)]
    (tmp_path / "d.txt").write_text("\n".join(texts))
    text = {"tokenizer": write_tokenizer(tmp_path), "max_length": 6}
    with pytest.raises(BadInput, match=r"has 2 samples \(48 more rows are repeats"):
        held_out(TOKENS, path=tmp_path / "d.txt", text=text)


def write_images(folder, count, suffix="png"):
    folder.mkdir(exist_ok=True)
    for index in range(count):
        Image.new("RGB", (2, 2), (index % 256, index // 256, 0)).save(folder / f"{index}.{suffix}")
    return folder


@pytest.fixture
def prepared(monkeypatch):
    """The places of the rows that were turned into feeds."""
    places, prepare = [], Feeder.prepare

    def counting(self, row, place):
        places.append(place)
        return prepare(self, row, place)

    monkeypatch.setattr(Feeder, "prepare", counting)
    return places


def test_an_image_is_its_pixels_and_they_are_compared_once(tmp_path, prepared):
    folder = write_images(write_images(tmp_path / "set", 80), 80, "bmp")
    shutil.copy(folder / "0.png", folder / "copy.png")
    config = DataConfig(path=folder, image={})
    opened = [open_samples(config, PICTURE, p) for p in ("evaluation", "calibration", "evaluation")]
    assert (list(map(len, opened)), len(prepared)) == ([40, 40, 40], 161)

    before = fingerprint(config, "calibration")
    _, row = next(opened[0].rows())
    Image.new("RGB", (2, 2), "white").save(row["image"])  # its twin is now a sample of its own
    assert fingerprint(config, "calibration") != before
    assert len(open_samples(config, PICTURE, "evaluation")) == 41


def test_unchecked_calibration_decodes_each_image_once(tmp_path, prepared):
    config = DataConfig(path=write_images(tmp_path / "set", 5), image={}, holdout=0)
    assert len(list(open_samples(config, PICTURE, "calibration").batches())) == len(prepared) == 5


def test_a_limit_spares_reading_a_large_set_yet_no_repeat_is_held_out(tmp_path, prepared):
    folder = write_images(write_images(tmp_path / "set", 300), 300, "bmp")
    config = DataConfig(path=folder, image={"scale": 1}, limit=60)
    opened = [open_samples(config, PICTURE, p) for p in ("calibration", "search", "evaluation")]
    assert len(prepared) == 180
    calibration, search, evaluation = ([x.tobytes() for x in stacked(s, "x")] for s in opened)
    assert 32 <= len(evaluation) == len(set(evaluation) - {*calibration, *search}) < 60


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("model(x=[float(row['x'])])", 50),
        ("model(row)", 50),
        ("model(x=[row[next(iter(row))]])", 100),  # it might read the id
    ],
)
def test_with_a_predict_hook_a_row_is_the_columns_that_it_reads(tmp_path, code, count):
    (tmp_path / "hook.py").write_text(f"def predict(model, row): return {code}")
    rows = [f"{x},a{x}\n{x}.0,b{x}\n" for x in range(100)]
    (tmp_path / "d.csv").write_text("x,id\n" + "".join(rows))
    found = held_out(MODEL, path=tmp_path / "d.csv", predict=f"{tmp_path}/hook.py:predict")
    assert len(found) == count
