import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prefect.artifacts import Artifact
from prefect.settings import PREFECT_RESULTS_PERSIST_BY_DEFAULT, temporary_settings

import quantmill
from quantmill.flows import quantization_flow
from tests.flows.rig import last_flow_run, task_runs
from tests.jobs import IMPOSSIBLE, distance_from_float, samples, write_job, write_model

TWO = ["static-fast", {"name": "other", "base": "static-fast", "range": "minmax"}]


def computed():
    """The tasks of the last run that were no hit, less those that are cheap and never stored."""
    names = {name for name, run in task_runs().items() if run.state_name != "Cached"}
    return {name for name in names if name.split()[0] not in ("report", "check")}


def test_a_run_publishes_a_model_that_stays_near_float(rig):
    result = quantization_flow(write_job(rig.folder, recipes=TWO))
    assert result.exit_code == 0
    assert list(result.table.status) == ["baseline", "ok", "ok"]
    assert list(pd.read_csv(result.folder / "results.csv").recipe) == list(result.table.recipe)
    assert 0 < distance_from_float("tiny.onnx", result.model) < 0.3
    latest = json.loads(Path("reports/tiny/latest.json").read_text())
    assert Path("reports/tiny", latest["model"]).samefile(result.model)
    assert (last_flow_run().name, last_flow_run().state_name) == ("tiny", "Completed")
    shown = json.loads(Artifact.get("results-tiny").data)
    assert [row["recipe"] for row in shown] == ["float", "static-fast", "other"]


def test_only_what_a_change_touches_runs_again(rig):
    job = write_job(rig.folder, recipes=TWO)
    first = quantization_flow(job).model.read_bytes()
    everything = computed()
    assert {"load tiny", "calibrate tiny", "rewrite other", "measure tiny"} <= everything

    assert quantization_flow(job).model.read_bytes() == first
    assert computed() == set()

    write_job(rig.folder, recipes=[TWO[0], TWO[1] | {"per_channel": False}])
    quantization_flow(job)
    assert computed() == {"rewrite other", "evaluate other", "measure tiny"}

    quantization_flow(job, refresh=True)
    assert computed() == everything


def test_a_changed_model_or_data_is_never_served_stale(rig):
    job = write_job(rig.folder)
    first = quantization_flow(job).model.read_bytes()
    np.savez("samples.npz", x=2 * samples(1))
    assert quantization_flow(job).model.read_bytes() != first
    assert "load tiny" not in computed()
    write_model(rig.folder / "tiny.onnx", seed=1)
    assert distance_from_float("tiny.onnx", quantization_flow(job).model) < 0.5


def test_a_budget_is_applied_afresh_and_a_miss_leaves_the_last_model_published(rig):
    good = quantization_flow(write_job(rig.folder))
    latest, model = Path("reports/tiny/latest.json").read_bytes(), good.model.read_bytes()
    bad = quantization_flow(write_job(rig.folder, budget=IMPOSSIBLE))
    assert (bad.exit_code, last_flow_run().state_name) == (3, "OverBudget")
    assert last_flow_run().state.is_failed()
    assert "evaluate static-fast" not in computed()
    assert not (bad.folder / "model.onnx").exists()
    assert Path("reports/tiny/latest.json").read_bytes() == latest
    assert good.model.read_bytes() == model
    past = quantmill.history()
    assert list(past.exit_code) == [0, 3]
    assert list(past.folder) == [str(good.folder), str(bad.folder)]


def test_bad_overrides_stop_the_job_before_calibration_and_the_table_is_written(rig):
    slip = {"name": "slip", "base": "static-fast", "overrides": {"hiden": [{"rmax": 1.0}]}}
    result = quantization_flow(write_job(rig.folder, recipes=["static-fast", slip]))
    assert result.exit_code == 2
    assert "Did you mean hidden?" in result.verdict
    assert set(task_runs()) == {"load tiny", "check tiny", "report tiny"}
    assert "failed" in set(pd.read_csv(result.folder / "results.csv").status)


def test_a_mapping_runs_into_an_empty_folder_and_a_used_one_is_refused(rig):
    job = json.loads(write_job(rig.folder).read_text())
    assert quantization_flow(job, out="out").model == rig.folder / "out/model.onnx"
    assert not Path("reports").exists()
    with pytest.raises(quantmill.BadInput, match="not an empty folder"):
        quantization_flow(job, out="out")


def test_prefect_stores_no_result_even_when_told_to_by_default(rig):
    storage = rig.folder / "storage"
    settings = {PREFECT_RESULTS_PERSIST_BY_DEFAULT: True, "results.local_storage_path": storage}
    with temporary_settings(settings):
        assert quantization_flow(write_job(rig.folder)).exit_code == 0
        assert quantization_flow(write_job(rig.folder, budget=IMPOSSIBLE)).exit_code == 3
    assert not [path for path in storage.rglob("*") if path.is_file()]


def test_reading_the_store_unpickles_nothing(rig):
    job = write_job(rig.folder, recipes=["static"])
    quantization_flow(job)
    rig.run("run", job)  # reads every step's record
    options = ["--recipe", "static", "--format", "qdq", "--set", "objective=size", "-o", "qdq.onnx"]
    rig.run("quantize", "tiny.onnx", "--data", "samples.npz", *options)  # and the arrays
    assert not {key.split("-")[0] for key in rig.noted("stored")} & {"load", "ranges", "rows"}
    assert rig.noted("unpickled") == []


def test_a_grid_gives_a_row_for_each_setting_from_one_calibration(rig):
    settings = {"format": ["qoperator", "qdq"], "range": ["mse", "minmax"]}
    grid = {"base": "static-fast", "grid": settings}
    result = quantization_flow(write_job(rig.folder, recipes=[grid]))
    assert list(result.table.status) == ["baseline", *["ok"] * 4]
    assert len({path.read_bytes() for path in result.folder.glob("models/*.onnx")}) == 4
    assert len(list(rig.cache.glob("entries/ranges-*"))) == 1
