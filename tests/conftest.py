"""Tests share one private home: they never touch the user's cache, Prefect or running jobs."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

# Set before anything imports Prefect, which reads its settings once.
_HOME = Path(tempfile.mkdtemp(prefix="quantmill-tests-")).resolve()
for _name in [name for name in os.environ if name.startswith(("PREFECT_", "MLFLOW_", "AWS_"))]:
    del os.environ[_name]
os.environ |= {
    "PREFECT_HOME": str(_HOME / "prefect"),
    "PREFECT_PROFILES_PATH": str(_HOME / "profiles.toml"),
    "QUANTMILL_CACHE": str(_HOME / "cache"),
    "TMPDIR": str(_HOME),
    "AWS_EC2_METADATA_DISABLED": "true",
}

from quantmill.store import Store  # noqa: E402


def pytest_configure(config):
    config.option.basetemp = config.option.basetemp or _HOME / "tests"
    tempfile.tempdir = str(_HOME)
    config.add_cleanup(lambda: shutil.rmtree(_HOME, ignore_errors=True))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture(scope="session")
def prefect_server():
    """The API URL of one real server, which flows in this process and its children then use."""
    from quantmill.flows.server import prefect_api

    with prefect_api() as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_API_URL", url)
        yield url
