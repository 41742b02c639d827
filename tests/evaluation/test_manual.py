"""The examples of docs/evaluation.md and docs/gate.md run."""

import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from quantmill.config.budget import Budget
from quantmill.steps.compare import compare
from tests.evaluation.models import Classifier

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "".join((DOCS / name).read_text(encoding="utf-8") for name in ("evaluation.md", "gate.md"))
HOOK, SCRIPT = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL))
def test_the_settings_make_a_job_that_runs(store, tmp_path, monkeypatch, example):
    monkeypatch.chdir(tmp_path)
    Path("metrics.py").write_text(HOOK)
    case = Classifier(tmp_path)
    job = case.job(**YAML(typ="safe").load(example))
    _, row = compare(store, job, {"other": case.other}).rows
    assert row["status"] in ("ok", "over_budget")
    assert 0 < row["value"] < 1


def test_the_gates_page_lists_every_key_of_a_budget():
    assert [key for key in Budget.model_fields if not re.search(rf"\b{key}\b", PAGE)] == []


def test_the_script_prints_a_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    case = Classifier(tmp_path)
    Path("job.yaml").write_text(case.job().model_dump_json())
    case.other.rename("theirs.onnx")
    exec(SCRIPT, {})
    assert "baseline" in capsys.readouterr().out
