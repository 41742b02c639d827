"""`auto` through `quantize()`. Where speed would decide, a scripted clock stands in for timing."""

import json

import numpy as np
import onnx
import pytest

import quantmill
from quantmill.evaluation.records import Interval
from quantmill.steps import trials
from quantmill.steps.trials import StoreBench
from tests.graphs import Builder, outputs_of

LOOSE = {"min_speedup": 0}
QUICK = {"seconds": 0, "min_runs": 6}


def exactly(speedup):
    return Interval(estimate=speedup, low=speedup, high=speedup)


@pytest.fixture
def auto(tmp_path, monkeypatch):
    def run(case, speedup=2.0, output="out.onnx", **keys):
        monkeypatch.setattr(StoreBench, "speedup", lambda *_: exactly(speedup))
        model, data = case.save(tmp_path)
        keys = {"latency": QUICK, "cache": tmp_path / "cache"} | keys
        keys["budget"] = LOOSE | keys.get("budget", {})
        return quantmill.quantize(model, data, tmp_path / output, **keys)

    return run


def recipe_of(path):
    (about,) = (p.value for p in onnx.load(path).metadata_props if p.key == "quantmill")
    return json.loads(about)["recipe"]


def tower(fragile=(), width=64):
    """Residual convolutions. A fragile one takes a small difference of its large inputs."""
    b = Builder("tower")
    x = b.feed("x", b.rng.normal(size=(160, 8, 6, 6)))
    for index in range(6):
        up, down = b.random(width, 8, 1, 1), b.random(8, width, 1, 1) * 0.1
        if index in fragile:
            up[1::2], down[:, 1::2] = up[::2] * 1.002, -down[:, ::2]
            down *= 200
        x = b.op("Add", x, b.op("Conv", b.op("Conv", x, b.const(up)), b.const(down)))
    b.output(x, [8, 6, 6])
    return b.finish()


def wide_mlp():
    b = Builder("wide")
    x = b.feed("x", b.rng.normal(size=(160, 128)))
    b.output(b.dense(b.op("Relu", b.dense(x, 128, 128)), 128, 32), [32])
    return b.finish()


def test_a_preset_that_meets_the_budget_is_taken_as_it_is(auto):
    recipe = recipe_of(auto(tower()).model)
    assert (recipe["base"], recipe["layers"]) == ("static", {})


def test_a_stem_that_is_slower_in_integers_leaves_them(auto, monkeypatch):
    monkeypatch.setattr(StoreBench, "saved_ms", lambda *_: {"Conv0": -0.1})
    assert recipe_of(auto(tower()).model)["layers"] == {"Conv0": "weights"}


def test_only_the_layers_that_do_the_damage_are_moved_and_the_recipe_repeats(auto, tmp_path):
    case, budget = tower(fragile=[3]), {"min_sqnr_db": 23}
    with pytest.raises(quantmill.OverBudget):
        auto(case, recipe="static", budget=budget)
    chosen = auto(case, budget=budget).model
    recipe = recipe_of(chosen)
    assert recipe["base"] == "static"
    assert {"Conv9", "Conv10"} >= set(recipe["layers"]) != set()
    again = auto(case, output="again.onnx", recipe=recipe, budget=budget, cache=tmp_path / "other")
    assert again.model.read_bytes() == chosen.read_bytes()


@pytest.mark.parametrize("speedup", [0.9, 1.03])
def test_integers_that_are_not_faster_give_way_to_stored_weights(auto, speedup):
    assert recipe_of(auto(tower(), speedup=speedup).model)["base"] == "weights-int8"


@pytest.mark.parametrize(
    ("sqnr_db", "base"), [(10, "weights-int4"), (36, "weights-int8"), (60, "fp16")]
)
def test_the_size_objective_takes_the_smallest_storage_within_budget(auto, sqnr_db, base):
    result = auto(wide_mlp(), objective="size", budget={"min_sqnr_db": sqnr_db})
    assert recipe_of(result.model)["base"] == base


@pytest.mark.parametrize("budget", [{"min_sqnr_db": 200}, {"max_size_mb": 1e-5}])
def test_an_impossible_budget_names_the_nearest_miss_and_writes_nothing(auto, tmp_path, budget):
    with pytest.raises(quantmill.OverBudget, match="nearest miss is auto") as raised:
        auto(tower(), budget=budget)
    assert raised.value.table["status"].tolist() == ["baseline", "over_budget"]
    assert not (tmp_path / "out.onnx").exists()


def test_out_of_time_it_measures_no_layers_and_still_ends_in_a_model(auto, monkeypatch):
    monkeypatch.delattr(StoreBench, "probe")
    result = auto(tower(fragile=[3]), budget={"min_sqnr_db": 23}, time_limit=1e-6)
    assert recipe_of(result.model)["base"] in ("weights-int8", "fp16")


def test_a_search_that_is_cut_off_resumes_from_the_store(auto, monkeypatch):
    case, budget, written, real = (
        tower(fragile=[3]),
        {"min_sqnr_db": 23},
        [],
        trials.write_quantized,
    )

    def write(*arguments):
        if len(written) == 5:
            written.append("crash")
            raise KeyboardInterrupt
        written.append(str(arguments[3].layers))
        return real(*arguments)

    monkeypatch.setattr(trials, "write_quantized", write)
    with pytest.raises(KeyboardInterrupt):
        auto(case, budget=budget)
    auto(case, budget=budget)
    assert len(set(written)) == len(written) > 6
    monkeypatch.delattr(StoreBench, "trial")
    assert auto(case, budget=budget).winner == "auto"


def test_settings_on_auto_reach_the_chosen_recipe(auto):
    recipe = recipe_of(auto(tower(), format="qdq", exclude="Conv0").model)
    assert (recipe["format"], recipe["exclude"]["names"]) == ("qdq", ["Conv0"])


def test_a_choice_that_the_gate_refuses_gives_way_to_a_safer_one(tmp_path, monkeypatch):
    monkeypatch.setattr(StoreBench, "speedup", lambda *_: exactly(2))
    case = tower()
    model, seen = case.save(tmp_path)
    np.savez(tmp_path / "louder.npz", x=4 * case.feeds["x"])  # static ranges clip these
    data = {"calibration": str(seen), "evaluation": str(tmp_path / "louder.npz")}
    result = quantmill.quantize(model, data, tmp_path / "out.onnx", budget=LOOSE, latency=QUICK)
    statuses = dict(zip(result.table["recipe"], result.table["status"], strict=True))
    assert (statuses["auto"], statuses["auto-refused-1"]) == ("ok", "over_budget")


def test_a_detectors_scores_survive_beside_its_boxes(auto):
    b = Builder("detector")
    maps = b.op("Relu", b.conv(b.feed("x", b.rng.normal(size=(160, 3, 8, 8))), 3, 16))
    boxes = b.op("Mul", b.op("Sigmoid", b.conv(maps, 16, 4)), b.const(640.0))
    joined = b.op("Concat", boxes, b.op("Sigmoid", b.conv(maps, 16, 12)), axis=1)
    b.output(b.op("Reshape", joined, b.ints([0, 16, 64])), [16, 64])
    case = b.finish()
    path = auto(case).model
    expected, got = (np.vstack(outputs_of(m, case.samples())[0]) for m in (case.model, path))
    assert recipe_of(path)["base"] == "static"
    assert np.abs(expected - got)[:, 4:].mean() < 0.01
