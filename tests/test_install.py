import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.jobs import distance_from_float, write_job

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree as a repository of its own, so that building leaves the real one clean."""
    copy = tmp_path / "repository"
    for name in ("quantmill", "flows", "tasks"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=ignored)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    author = ["-c", "user.name=tests", "-c", "user.email=tests@localhost"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Snapshot"]):
        run("git", *step, cwd=copy)
    return copy


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_core_install_runs_a_job_outside_the_checkout(
    source, repository, tmp_path, prefect_server
):
    uv, venv = [sys.executable, "-m", "uv"], tmp_path / "venv"
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(*uv, "build", "--wheel", "--out-dir", tmp_path, cwd=repository)
        [requirement] = tmp_path.glob("*.whl")
    run(*uv, "venv", "--python", sys.executable, venv)
    run(*uv, "pip", "install", "--python", venv, requirement, cwd=tmp_path)
    shutil.rmtree(repository)

    installed = {path.name for path in venv.glob("lib/*/site-packages/*")}
    assert "quantmill" in installed
    assert not installed & {"torch", "dask", "mlflow", "flows", "tasks"}
    work = write_job(tmp_path / "work", recipes=["auto", "static"]).parent
    (work / "tasks.py").write_text("raise SystemExit('the user has a module of this name')")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [venv / "bin/quantmill", "run", "tiny.yaml", "--json", "--cache", "cache"]
    result = json.loads(run(*command, cwd=work, env=env))
    assert [row["status"] for row in result["rows"]] == ["baseline", "ok", "ok"]
    assert distance_from_float(work / "tiny.onnx", result["model"]) < 0.5
    assert Path(result["folder"], "report.html").exists()
