import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import quantmill
from quantmill.cli import main
from quantmill.config.data import DataConfig
from quantmill.config.job import read_job
from quantmill.data.fingerprint_0_1 import fingerprint_0_1
from quantmill.steps.delivery import run_and_deliver
from quantmill.steps.pipeline import Runner
from tests.jobs import IMPOSSIBLE, samples, write_job, write_model


@pytest.fixture
def run(tmp_path, store, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QUANTMILL_CACHE", str(store.root))

    def run(name="tiny", **keys):
        job = read_job(write_job(tmp_path, name, **keys))
        return run_and_deliver(Runner(store, job), None, Path("reports"))

    return run


def test_a_published_model_passes_again_on_figures_that_are_new(run, store, capsys):
    original = run()
    [manifest] = store.root.glob("entries/evaluate-*/entry.json")
    before = manifest.read_bytes()
    assert main(["verify", "reports/tiny", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"][1]["sqnr_db"] == original.rows[1]["sqnr_db"]
    assert [path.read_bytes() for path in store.root.glob("entries/evaluate-*/entry.json")] != [
        before
    ]


def test_a_model_that_computes_something_else_is_over_budget(run):
    result = run()
    write_model(result.model, seed=1)
    assert main(["verify", str(result.folder)]) == 3


def test_a_run_without_a_model_keeps_its_exit_code(run):
    assert main(["verify", str(run(budget=IMPOSSIBLE).folder)]) == 3
    assert main(["verify", "."]) == 2


def test_changed_inputs_are_refused_until_they_are_named(run, capsys):
    run()
    shutil.copy("tiny.onnx", "kept.onnx")
    write_model(Path("tiny.onnx"), seed=1)
    assert main(["verify", "reports/tiny"]) == 2
    assert "is not the float model" in capsys.readouterr().err

    command = ["verify", "reports/tiny", "--set", "model=kept.onnx"]
    assert main(command) == 0
    for name in ("samples.npz", "new.npz"):
        np.savez(name, x=samples(1))
    assert main(command) == 2
    assert main([*command, "--set", "data=new.npz"]) == 0
    assert "not the data that the run was judged on" in capsys.readouterr().out


def test_a_run_with_the_fingerprint_of_version_0_1_knows_its_data(run):
    path = run().folder / "run.json"
    record = json.loads(path.read_text())
    data = record["job"]["data"]
    record["inputs"]["data"]["evaluation"] = fingerprint_0_1(DataConfig(**data), data, "evaluation")
    path.write_text(json.dumps(record))
    assert main(["verify", "reports/tiny"]) == 0
    np.savez("samples.npz", x=samples(1))
    assert main(["verify", "reports/tiny"]) == 2


def test_history_lists_runs_in_order_with_the_winners_figures(run, capsys):
    assert quantmill.history().empty
    results = [run("b"), run("a", budget=IMPOSSIBLE), run("b")]
    table = quantmill.history()
    assert list(zip(table.job, table.exit_code, strict=True)) == [("b", 0), ("a", 3), ("b", 0)]
    assert table.size_mb[0] == results[0].rows[1]["size_mb"]
    assert main(["history", "--job", "a"]) == 0
    assert str(results[1].folder) in capsys.readouterr().out.splitlines()[-1]
    assert main(["history", "absent"]) == 2
