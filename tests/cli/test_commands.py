import json
from pathlib import Path

import onnx
import pytest

from quantmill.cli import COMMANDS, main
from tests.jobs import distance_from_float, write_job

QUANTIZE = ["quantize", "tiny.onnx", "--data", "samples.npz", "-o", "int8.onnx"]
BY_SIZE = ["--set", "objective=size", "--set", "latency.seconds=0"]


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QUANTMILL_CACHE", str(tmp_path / "cache"))
    return str(write_job(tmp_path))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: quantmill {command}" in capsys.readouterr().out


def test_quantize_applies_the_format_and_the_overrides(capsys):
    Path("pins.json").write_text('{"x": [{"scale": 0.03125, "zero_point": 128}]}')
    options = ["--recipe", "static-fast", "--format", "qdq", "--overrides", "pins.json"]
    assert main([*QUANTIZE, *options, *BY_SIZE]) == 0
    assert "sqnr_db" in capsys.readouterr().out
    graph = onnx.load("int8.onnx").graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    [first] = [node for node in graph.node if "x" in node.input]
    assert constants[first.input[1]] == 0.03125
    assert "Gemm" in [node.op_type for node in graph.node]
    assert distance_from_float("tiny.onnx", "int8.onnx") < 0.3


def test_quantize_over_budget_exits_3_and_writes_nothing(capsys):
    options = ["--recipe", "static-fast", "--set", "budget.max_size_mb=1e-6", "--json"]
    assert main([*QUANTIZE, *BY_SIZE, *options]) == 3
    assert json.loads(capsys.readouterr().out)["rows"][1]["status"] == "over_budget"
    assert not Path("int8.onnx").exists()


def test_weights_need_no_data():
    options = ["--recipe", "weights-int8", "--no-check"]
    assert main(["quantize", "tiny.onnx", "-o", "int8.onnx", *options]) == 0
    assert Path("int8.onnx").stat().st_size < Path("tiny.onnx").stat().st_size / 2


def test_validate_reports_every_bad_job_and_calibrates_nothing(job, tmp_path, capsys):
    assert main(["validate", job]) == 0
    slip = {"base": "static", "overrides": {"w3": [{"symmetric": True}]}}
    bad = [write_job(tmp_path, "a", recipes=[slip]), write_job(tmp_path, "b", retrys=1)]
    assert main(["validate", job, *map(str, bad)]) == 2
    errors = capsys.readouterr().err
    assert "w3" in errors
    assert "Did you mean retries?" in errors
    assert not list(tmp_path.glob("cache/entries/rewrite-*"))


def test_run_answers_a_missing_job_in_json(capsys):
    assert main(["run", "absent.yaml", "--json"]) == 2
    assert "absent.yaml" in json.loads(capsys.readouterr().out)["verdict"]


def test_cache_shows_and_prunes(job, capsys):
    def cache(*args):
        capsys.readouterr()
        assert main(["cache", *args, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    main(["validate", job])
    assert "load" in [row["step"] for row in cache()["steps"]]
    assert cache("prune", "--max-age", "1d", "--max-size", "1 GB")["pruned"] == 0
    assert cache("prune", "--max-size", "0")["steps"] == []
    assert main(["cache", "prune"]) == 2
    with pytest.raises(SystemExit, match="2"):
        main(["cache", "prune", "--max-size", "20"])  # bytes or gigabytes?


def test_a_batch_needs_at_least_one_job_at_once(job, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", job, "--at-once", "0"])
    assert "1 or more" in capsys.readouterr().err
