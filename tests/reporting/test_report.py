"""Run folders, from real evaluations and timings that the test states."""

import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from quantmill.cli import main
from quantmill.config.job import read_job
from quantmill.config.recipe import Recipe
from quantmill.evaluation.records import Interval, Latency, Setup, Timings
from quantmill.graph.records import Candidate, NodeNote
from quantmill.graph.sources import locate_model
from quantmill.reporting.plot import Chart, Point, pareto_front
from quantmill.reporting.records import Outcome
from quantmill.reporting.table import write_csv
from quantmill.steps.evaluate import evaluate
from quantmill.steps.load import load
from quantmill.steps.report import report
from tests.evaluation.models import Classifier, linear

MARKUP = "</td><script>window.ran = 1</script> $x^2$ | *y*"
NOTES = [
    NodeNote(name="fine", op_type="Conv", precision="static", sqnr_db=41, range=(0, 6), clipped=0),
    NodeNote(
        name=MARKUP, op_type="Gemm", precision="static", sqnr_db=19, range=(-2, 3), clipped=0.01
    ),
    NodeNote(
        name="norm", op_type="LayerNormalization", precision="float", reason="it has no kernel"
    ),
]
FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


def timed(speedup):
    interval = Interval(estimate=speedup, low=speedup - 0.03, high=speedup + 0.03)
    return Latency(p50_ms=10 / speedup, p95_ms=11 / speedup, speedup=interval, runs=15)


@pytest.fixture
def run(store, tmp_path):
    """Report on models given as name=(noise, speed-up), or name=(error, is it bad input)."""
    case = Classifier(tmp_path)
    weight = np.linalg.lstsq(case.x, case.expected)[0]

    def make(keys=None, out="out", traits=None, **models):
        job = case.job(**{"objective": "latency", "labels": False, **(keys or {})})
        model, outcomes, latencies = load(store, job), [], {}
        for name, (noise, speedup) in models.items():
            recipe = Recipe(name=name, base="static", smoothing=False)
            if isinstance(noise, str):
                outcomes.append(Outcome(recipe=recipe, error=noise, bad_input=speedup))
                continue
            folder = tmp_path / name
            folder.mkdir(exist_ok=True)
            (folder / "nodes.jsonl").write_text("\n".join(n.model_dump_json() for n in NOTES))
            disturbed = weight + noise * np.random.default_rng(0).normal(size=weight.shape)
            file = locate_model(store, str(linear(folder / "model.onnx", disturbed)))
            file = file.model_copy(update={"size_bytes": file.size_bytes // 4})
            candidate = Candidate(file=file, **(traits or {}))
            evaluation = evaluate(store, job, model, file)
            outcomes.append(Outcome(recipe=recipe, candidate=candidate, evaluation=evaluation))
            latencies[name] = timed(speedup)
        setting = {"provider": "CPUExecutionProvider", "threads": 1, "shapes": {"x": (1, 8)}}
        setup = Setup(**setting, baseline=timed(1), models=latencies, errors={})
        timings = Timings(setups=[setup], host="host", cpu="CPU", measured_at="2026-01-01T00:00:00")
        return report(store, job, model, outcomes, timings, tmp_path / out)

    return make


def test_the_fastest_model_within_budget_is_published(run, tmp_path):
    result = run(slow=(0.01, 1.5), quick=(0.02, 2), wrong=(1, 3), broken=("It crashed.", False))
    table = pd.read_csv(result.folder / "results.csv").set_index("recipe")
    assert table.status.to_dict() == {
        "float": "baseline", "slow": "ok", "quick": "ok", "wrong": "over_budget", "broken": "failed"
    }  # fmt: skip
    assert {"metric", "value", "drop", "sqnr_db", "latency_p95_ms", "measured_at"} < {*table}
    assert list(result.table.speedup[:4]) == list(table.speedup[:4]) == [1, 1.5, 2, 3]
    assert result.verdict.startswith("quick meets the budget: 2.00x float's speed at 25% of its")
    assert (result.exit_code, result.winner) == (0, "quick")
    assert result.model.read_bytes() == (tmp_path / "quick/model.onnx").read_bytes()
    assert {path.stem for path in (result.folder / "models").iterdir()} == {
        "slow",
        "quick",
        "wrong",
    }
    assert "| wrong | over_budget |" in (result.folder / "report.md").read_text()


def test_run_json_and_the_recipe_file_hold_the_resolved_recipe(run):
    result = run({"publish": "s3://key:hunter2@bucket/models"}, mine=(0, 2))
    text = (result.folder / "run.json").read_text()
    record = json.loads(text, parse_constant=pytest.fail)
    assert (record["version"], record["winner"]) == (1, "mine")
    job = read_job(record["job"] | {"recipes": [str(result.folder / "recipes/mine.json")]})
    assert job.recipes[0] == Recipe(name="mine", base="static", smoothing=False)
    assert job.recipes[0] == Recipe(**record["candidates"]["mine"]["recipe"])
    assert not [path for path in result.folder.glob("*.*") if b"hunter2" in path.read_bytes()]


def test_an_impossible_budget_gives_the_nearest_miss_and_no_model(run):
    result = run({"budget": {"max_kl": 1e-9}}, far=(1, 3), near=(0.01, 2))
    assert result.exit_code == 3
    assert "The nearest miss is near: logits: KL" in result.verdict
    assert result.model is None
    assert not (result.folder / "model.onnx").exists()


def test_bad_input_outranks_a_failure_which_outranks_the_budget(run):
    models = {"far": (1, 3), "broken": ("It crashed.", False)}
    assert run(out="a", **models).exit_code == 1
    result = run(out="b", **models, mistyped=("No such tensor.", True))
    assert result.exit_code == 2
    assert result.verdict.endswith("mistyped failed: No such tensor.")


def test_a_job_that_never_loaded_still_gets_its_table(store, tmp_path):
    job = read_job({"model": "gone.onnx", "data": "gone.npz"})
    outcomes = [Outcome(recipe=job.recipes[0], error="gone.onnx is missing.", bad_input=True)]
    result = report(store, job, None, outcomes, None, tmp_path / "out")
    assert (result.exit_code, result.verdict) == (2, "gone.onnx is missing.")
    assert list(pd.read_csv(tmp_path / "out/results.csv").status) == ["baseline", "failed"]
    assert "gone.onnx is missing." in (tmp_path / "out/report.html").read_text()


def test_the_verdict_and_remarks_say_what_a_reader_would_assume_wrongly(run):
    traits = {"required_cpu": "x86 with VNNI", "simulated": True}
    result = run({"labels": None, "data": {"limit": 40}}, traits=traits, weights=(0.001, 1.0))
    assert "smaller, not faster" in result.verdict
    for words in ("too small to tell", "only on these CPUs: x86 with VNNI", "weights is simulated"):
        assert words in " ".join(result.remarks)


def test_text_never_becomes_a_formula(tmp_path):
    texts = ["=1+1", "+1", "-x", "@a", " =b", "\t1"]
    write_csv([{"reason": text, "drop": -0.5} for text in [*texts, "a=b"]], tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["reason"] for row in rows] == [*(f"'{text}" for text in texts), "a=b"]
    assert {row["drop"] for row in rows} == {"-0.5"}


def test_the_front_holds_the_models_that_nothing_beats_twice():
    figures = {"float": (9, 0.9), "good": (4, 0.89), "beaten": (5, 0.88), "rough": (2, 0.7)}
    points = [Point(name, "ok", ms, value, 1) for name, (ms, value) in figures.items()]
    front = pareto_front(Chart(points, "accuracy", True, "good"))
    assert [point.name for point in front] == ["rough", "good", "float"]


def test_a_cached_report_imports_nothing_heavy(store, tmp_path):
    case = Classifier(tmp_path)
    (tmp_path / "job.json").write_text(case.job().model_dump_json())
    code = (
        "import sys; from quantmill.cli import main; main(sys.argv[1:]); "
        "print({'matplotlib', 'onnx', 'onnxruntime', 'pandas', 'scipy'} & {*sys.modules})"
    )
    arguments = ["compare", str(case.other), str(tmp_path / "job.json"), "--cache", str(store.root)]
    assert main([*arguments, "--out", str(tmp_path / "first")]) == 0
    command = [sys.executable, "-c", code, *arguments, "--out", tmp_path / "second"]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "set()"
    first, second = ((tmp_path / out / "report.html").read_text() for out in ("first", "second"))
    assert first == second


def test_compare_tables_runs_and_any_files(run, store, tmp_path, capsys):
    def compared(*arguments):
        assert main(["compare", *map(str, arguments), "--json", "--cache", str(store.root)]) == 0
        return json.loads(capsys.readouterr().out)["rows"]

    monday, tuesday = run(out="monday", a=(0.01, 2)).folder, run(out="tuesday", b=(1, 3)).folder
    rows = compared(monday, tuesday)
    assert [(row["run"], row["recipe"]) for row in rows[1::2]] == [
        ("monday", "a"),
        ("tuesday", "b"),
    ]

    junk = linear(tmp_path / "junk.onnx", np.ones((8, 6)), output="y")
    judged = compared(
        monday, tuesday, junk, "--set", "objective=size", "--set", "budget.max_size_mb=1"
    )
    statuses = {row["recipe"]: row["status"] for row in judged[1:]}
    assert statuses == {"monday/a": "ok", "tuesday/b": "over_budget", "junk": "failed"}
    assert judged[1]["kl"] == rows[1]["kl"]

    files = [tmp_path / name for name in ("float.onnx", "a/model.onnx", "b/model.onnx")]
    judged = compared(*files, "--data", tmp_path / "evaluation.npz")
    assert [row["recipe"] for row in judged] == ["float", "a/model", "b/model"]
    assert main(["compare", str(tmp_path / "a")]) == 2
    assert "not a run folder" in capsys.readouterr().err


@pytest.mark.slow
def test_the_page_works_offline_in_a_browser(run, tmp_path):
    from playwright.sync_api import sync_playwright
    from ruamel.yaml import YAML

    models = {"slow": (0.01, 1.5), "quick": (0.02, 12), "wrong": (1, 3), "broken": (MARKUP, False)}
    result = run({"labels": None, "budget": {"max_drop": 0.05}}, **models)
    alone = shutil.copy(result.folder / "report.html", tmp_path / "alone.html")
    chromium = shutil.which("chromium")
    assert chromium, "this test needs chromium on PATH"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(alone.as_uri())

        def column(table):
            return page.locator(f"{table} tbody td:first-child").all_text_contents()

        assert page.inner_text("#verdict") == result.verdict
        page.click("#results th:has-text('Speed-up') button")
        assert column("#results") == ["float", "slow", "wrong", "quick", "broken"]
        page.click("#results th:has-text('Speed-up') button")
        assert column("#results") == ["quick", "wrong", "slow", "float", "broken"]
        assert column("#layers") == [MARKUP, "fine"]
        assert "quick, " in page.text_content("#pareto svg")
        assert "MatMul" in column("#profile")
        assert "it has no kernel" in page.inner_text("#reasons")
        job = read_job(YAML(typ="safe").load(page.inner_text("#config")))
        assert (job.recipes[0].name, job.recipes[0].smoothing) == ("quick", False)
        assert job.budget.max_drop == 0.05
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert page.evaluate("window.ran") is None
        assert (requests, errors) == ([alone.as_uri()], [])
