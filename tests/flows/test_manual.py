"""The examples of docs/operations.md. Those that start servers have tests of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from quantmill.config.job import read_job
from tests.jobs import write_job

PAGE = (Path(__file__).parents[2] / "docs/operations.md").read_text()


def examples(language):
    found = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    assert found
    return found


@pytest.fixture(autouse=True)
def job(rig):
    write_job(rig.folder / "jobs", "resnet")


@pytest.mark.slow
def test_the_commands_succeed(rig):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for script in examples("sh"):
        subprocess.run(["sh", "-ec", script], env=rig.env | {"PATH": path}, check=True)
    assert (rig.folder / "candidate/model.onnx").exists()


def test_the_python_runs(rig, capsys):
    for number, code in enumerate(examples("python")):
        exec(compile(code, f"example {number}", "exec"), {"__name__": "example"})
    assert "{'static-fast': " in capsys.readouterr().out
    assert (rig.folder / "int8.onnx").exists()
    assert (rig.folder / "archive/resnet/latest.json").exists()


def test_the_job_file_reads(rig):
    [text] = examples("yaml")
    (rig.folder / "job.yaml").write_text(text)
    assert read_job("job.yaml").mlflow.experiment == "nightly"
