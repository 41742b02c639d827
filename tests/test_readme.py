"""The README's examples. `make demo` has a test of its own."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.engine.test_manual import ROOT, examples
from tests.jobs import distance_from_float, write_job


def test_the_python_example_writes_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_job(tmp_path, "model")
    (code,) = examples("README.md", "python")
    exec(code, {})
    assert distance_from_float("model.onnx", "int8.onnx") < 0.5


@pytest.mark.slow
def test_minilm_is_quantized_straight_from_the_hub(tmp_path):
    (command,) = (text for text in examples("README.md", "sh") if "minilm" in text)
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    arguments = shlex.split(command, comments=True)[1:]
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    subprocess.run(
        [sys.executable, "-m", "quantmill", *arguments], cwd=tmp_path, env=environment, check=True
    )
    (model,) = tmp_path.glob("reports/minilm/*/model.onnx")
    assert model.stat().st_size < 25e6
