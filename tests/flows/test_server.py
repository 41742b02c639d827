import socket
import sqlite3
from contextlib import closing, suppress

import psutil
import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings

from quantmill.cli import main
from tests.flows.rig import eventually, finish
from tests.jobs import write_job


def test_with_no_set_up_a_run_is_quiet_recorded_and_stays_on_this_machine(rig):
    rig.without_server()
    for name in [name for name in rig.env if "TELEMETRY" in name or "ANALYTICS" in name]:
        del rig.env[name]
    for name in ("DO_NOT_TRACK", "CI"):  # what is tested is that Quantmill opts out by itself
        rig.env.pop(name, None)
    process = rig.start("run", write_job(rig.folder))
    peers = set()  # the probe sees Python's sockets; this sees native ones too

    def has_ended():
        for member in rig.survivors():
            with suppress(psutil.NoSuchProcess):
                peers.update(link.raddr.ip for link in member.net_connections() if link.raddr)
        return process.poll() is not None

    eventually(has_ended)
    output = finish(process)
    assert peers | set(rig.noted("contacted")) == {"127.0.0.1"}
    assert [line.split()[0] for line in output.stdout.splitlines()[:3]] == [
        "recipe",
        "float",
        "static-fast",
    ]
    assert not any(noise in output.stderr for noise in ("Traceback", "INFO", "WARNING", "ERROR"))
    assert rig.survivors() == []
    with closing(sqlite3.connect(rig.folder / "prefect/prefect.db")) as database:
        states = dict(database.execute("select name, state_name from task_run"))
    assert states["rewrite static-fast"] == states["report tiny"] == "Completed"


@pytest.mark.parametrize("command", [["run"], ["serve", "--cron", "0 2 * * *"]])
def test_a_configured_server_that_is_down_is_named_with_the_cure(rig, capsys, command):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/api"
        with temporary_settings({PREFECT_API_URL: url}):
            assert main([*command, str(write_job(rig.folder))]) == 1
    assert f"No Prefect server answers at {url}" in capsys.readouterr().err
