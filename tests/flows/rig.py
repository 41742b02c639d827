"""Run the real command line in a folder of its own, and see what its processes did."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import TaskRunFilter
from prefect.client.schemas.sorting import FlowRunSort

HERE = Path(__file__).parent
PATIENCE_S = 300  # only so that a fault fails the test instead of hanging it


class Rig:
    def __init__(self, folder):
        self.folder, self.cache, self.log = folder, folder / "cache", folder / "probe.log"
        self.env = os.environ | {
            "PROBE_LOG": str(self.log),
            "PYTHONPATH": os.pathsep.join([str(HERE / "probe"), str(HERE.parents[1])]),
            "QUANTMILL_CACHE": str(self.cache),
        }
        self._born, self._processes = time.time() - 2, []

    def without_server(self):
        self.env.pop("PREFECT_API_URL", None)
        self.env["PREFECT_HOME"] = str(self.folder / "prefect")

    def start(self, *args, module="quantmill", **options):
        process = subprocess.Popen(
            [sys.executable, "-m", module, *map(str, args)],
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
            cwd=self.folder,
            env=self.env,
            text=True,
        )
        self._processes.append(process)
        return process

    def background(self, *args, module="quantmill"):
        with (self.folder / "background.log").open("a") as log:
            return self.start(*args, module=module, stdout=log, stderr=log)

    def run(self, *args, code=0, **options):
        return finish(self.start(*args, **options), code)

    def json(self, *args, code=0):
        return json.loads(self.run(*args, "--json", code=code).stdout)

    def noted(self, kind):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [line.split()[1] for line in lines if line.startswith(kind)]

    def survivors(self):
        alive = []
        for pid in self.noted("started"):
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(int(pid))
                is_ours = process.create_time() > self._born and process.cwd() == str(self.folder)
                if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive

    def close(self):
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                if process.poll() is None:
                    family = psutil.Process(process.pid).children(recursive=True)
                    for member in [process, *family]:
                        member.kill()
        for process in self.survivors():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self._processes:
            process.wait()


def finish(process, code=0):
    stdout, stderr = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == code, f"{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, code, stdout, stderr)


def eventually(find):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def faulty_metric(folder, *faults):
    """The `metric` of a job whose evaluation meets these faults."""
    arguments = {"faults": faults, "stem": str(folder / "call")}  # a folder would be hashed
    return {"call": f"{HERE / 'hooks.py'}:metric", "args": arguments}


def last_flow_run():
    with get_client(sync_client=True) as client:
        return client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)[0]


def task_runs(flow_run=None):
    """By name, once the server has recorded them up to the report."""
    wanted = TaskRunFilter(flow_run_id={"any_": [(flow_run or last_flow_run()).id]})

    def recorded():
        with get_client(sync_client=True) as client:
            runs = client.read_task_runs(task_run_filter=wanted)
        is_whole = any(run.name.startswith("report") for run in runs)
        return is_whole and all(run.state and run.state.is_final() for run in runs) and runs

    return {run.name: run for run in eventually(recorded)}
