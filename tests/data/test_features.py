"""Features are matched by name, and an order that cannot be known is asked for."""

import json

import numpy as np
import onnx
import pandas as pd
import pytest
import yaml

from quantmill.config.data import DataConfig
from quantmill.data.samples import open_samples
from quantmill.errors import BadInput
from quantmill.steps.load import load_model
from tests.data.sets import interface, stacked, whole_set
from tests.jobs import write_model

ORDERED = ["csv", "parquet", "npz", "hook"]
HOUSE = ["area", "rooms", "age"]
NUMBERED = [f"f{index}" for index in range(12)]


def write(folder, form, true, written, stem="t", rows=(0,)):
    """Each feature's value is its place in `true`, plus the row's number."""
    table = pd.DataFrame([{name: true.index(name) + row for name in written} for row in rows])
    path = folder / f"{stem}.{form}"
    if form == "hook":
        path.with_suffix(".py").write_text(f"def rows(): return {table.to_dict('records')}")
        return f"{path.with_suffix('.py')}:rows"
    if form == "npz":
        np.savez(path, **table)
    elif form == "jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        getattr(table, f"to_{form}")(path, index=False)
    return path


def is_read_right(path, true, **settings):
    samples = whole_set(path, interface(x=["n", len(true)]), **settings)
    return stacked(samples, "x").tolist() == [list(range(len(true)))]


@pytest.mark.parametrize("form", ORDERED)
@pytest.mark.parametrize(
    "names",
    [
        HOUSE,
        sorted(HOUSE),
        NUMBERED,
        list("abcdefg"),
        [f"sensor_{letter}" for letter in "abcde"],
        ["acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"],
        ["Time", "V1", "V2", "Amount"],
        ["Zone", "age"],
    ],
)
def test_a_tables_own_order_is_the_models(tmp_path, form, names):
    assert is_read_right(write(tmp_path, form, names, names), names)


@pytest.mark.parametrize("form", ORDERED)
@pytest.mark.parametrize(
    ("names", "doubt"),
    [
        (NUMBERED, "out of numeric order"),
        (["time", *NUMBERED], "out of numeric order"),
        (["rooms", "area", "floor", "age"], "in alphabetical order"),
        (["mean_size", "mean_area", "mean_depth", "mean_width"], "in alphabetical order"),
    ],
)
def test_columns_that_a_tool_has_sorted_are_asked_about(tmp_path, form, names, doubt):
    path = write(tmp_path, form, names, sorted(names))
    with pytest.raises(BadInput, match=doubt):
        is_read_right(path, names)
    assert is_read_right(path, names, inputs={"x": names})


def test_json_objects_have_no_order_and_the_error_shows_the_line_to_write(tmp_path):
    names = ["area, m2", "no", "age"]
    path = write(tmp_path, "jsonl", names, names)
    with pytest.raises(BadInput, match=r"t\.jsonl(?s:.*)JSON objects have no order") as caught:
        is_read_right(path, names)
    line = str(caught.value).rpartition("trained on: ")[2]
    assert is_read_right(path, names, **yaml.safe_load(line))


def test_numbers_give_the_keys_of_json_objects_an_order_unless_some_are_missing(tmp_path):
    assert is_read_right(write(tmp_path, "jsonl", NUMBERED, sorted(NUMBERED)), NUMBERED)
    names = ["mean_30", "mean_7", "mean_1"]
    with pytest.raises(BadInput, match="no order"):
        is_read_right(write(tmp_path, "jsonl", names, names), names)


def test_a_null_feature_is_named(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"f0": 0, "f1": null}')
    with pytest.raises(BadInput, match="line 1, f1: input x needs numbers"):
        is_read_right(tmp_path / "t.jsonl", ["f0", "f1"])


@pytest.mark.parametrize("part", ["evaluation", "search"])
def test_sets_that_disagree_are_never_read_by_position(tmp_path, part):
    orders = {"calibration": HOUSE, "search": HOUSE, "evaluation": HOUSE, part: HOUSE[::-1]}
    sets = {
        name: write(tmp_path, "csv", HOUSE, order, name, range(100 * index, 100 * index + 40))
        for index, (name, order) in enumerate(orders.items())
    }
    model = interface(x=["n", 3])
    with pytest.raises(BadInput, match=r"order of the features(?s:.*)inputs: \{x: \[\w+, rooms"):
        open_samples(DataConfig(**sets), model, "evaluation")
    samples = open_samples(DataConfig(**sets, inputs={"x": HOUSE}), model, part)
    assert (np.diff(stacked(samples, "x")) == 1).all()


@pytest.mark.parametrize("spell", [json.dumps, str, ",".join])
def test_the_models_metadata_gives_the_order(tmp_path, store, spell):
    names = [f"reading{(7 * index) % 32}" for index in range(32)]
    model = onnx.load(write_model(tmp_path / "m.onnx"))
    onnx.helper.set_model_props(model, {"feature_names": spell(names)})
    onnx.save(model, tmp_path / "m.onnx")
    found = load_model(store, str(tmp_path / "m.onnx")).interface
    path = write(tmp_path, "jsonl", [*names, "id"], sorted([*names, "id"]))
    assert stacked(whole_set(path, found), "x").tolist() == [list(range(32))]
    with pytest.raises(BadInput, match="lists the feature reading0, which is no column"):
        whole_set(write(tmp_path, "csv", [*names, "id"], ["id", *names[1:]]), found)
