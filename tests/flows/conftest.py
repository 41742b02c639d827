import signal

import pytest

from tests.flows.rig import Rig


@pytest.fixture
def rig(tmp_path, prefect_server, monkeypatch):
    """Flows called in the test's own process use the same folder and cache."""
    rig = Rig(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QUANTMILL_CACHE", str(rig.cache))
    # A shell starts background jobs with Ctrl-C ignored, and the commands would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield rig
    signal.signal(signal.SIGINT, inherited)
    rig.close()
