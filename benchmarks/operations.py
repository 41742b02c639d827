"""What orchestration costs: cached runs, large batches and Dask. Needs no downloads."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count, islice, pairwise
from pathlib import Path

import numpy as np
import psutil

from benchmarks import synthetic
from benchmarks.findings import Check, Findings, markdown
from benchmarks.ports import free_port, is_listening
from benchmarks.processes import run_python

EMPTY_FLOW = "from prefect import flow\n\n@flow\ndef empty(): ...\n\nempty()\n"


@dataclass(frozen=True)
class Workload:
    width: int
    layers: int
    recipes: tuple[str, ...]


SMALL = Workload(128, 1, ("static-fast",))
THREE_RECIPES = Workload(128, 1, ("static-fast", "static", "weights-int8"))
# Prefect takes 0.1 s to send a task to a worker, so only real work can gain from a second one.
SECONDS_OF_WORK = Workload(2048, 2, ("static",))


class Bench:
    """A private folder, Prefect home and store, and jobs whose models all differ."""

    def __init__(self, folder):
        self.folder, self.seeds = folder, count()
        for name in [name for name in os.environ if name.startswith("PREFECT_")]:
            del os.environ[name]
        os.environ |= {
            "PREFECT_HOME": str(folder / "prefect"),
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
            "QUANTMILL_CACHE": str(folder / "cache"),
        }
        for width in (SMALL.width, SECONDS_OF_WORK.width):
            rows = np.random.default_rng(0).standard_normal((160, width), np.float32)
            np.savez(folder / f"rows{width}.npz", x=rows)
        (folder / "empty.py").write_text(EMPTY_FLOW)

    def new_job(self, workload):
        width, seeds = workload.width, list(islice(self.seeds, workload.layers))
        tensors = ["x", *(f"h{seed}" for seed in seeds[1:]), "y"]
        nodes = [
            synthetic.node("MatMul", [source, f"w{seed}"], result)
            for seed, (source, result) in zip(seeds, pairwise(tensors), strict=True)
        ]
        weights = [synthetic.weight(f"w{s}", (width, width), width**-0.5, s) for s in seeds]
        path = self.folder / f"m{seeds[0]}.onnx"
        model = synthetic.save(path, nodes, {"x": ["n", width]}, weights)
        job = {"model": model.name, "data": f"rows{width}.npz", "recipes": workload.recipes}
        job |= {"objective": "size", "budget": {"min_sqnr_db": 10}}
        # Timing is a fixed wait that excludes all other work, and would hide what is measured here.
        model.with_suffix(".yaml").write_text(json.dumps(job | {"latency": {"seconds": 0}}))
        return model.with_suffix(".yaml")

    def seconds(self, *arguments, env=None):
        usage = run_python(arguments, self.folder / "last.log", env=env)
        if usage.failure:
            raise SystemExit((self.folder / "last.log").read_text())
        return usage.seconds

    def run(self, *arguments, env=None):
        reports = ["--reports", self.folder / "reports"]
        return self.seconds("-m", "quantmill", "run", *arguments, *reports, env=env)

    def batch_seconds(self, size, workload, *options, env):
        """From a cold cache, less the start-up, which is taken to be a batch of two jobs."""
        small, large = ([self.new_job(workload) for _ in range(jobs)] for jobs in (2, size + 2))
        return self.run(*large, *options, env=env) - self.run(*small, *options, env=env)


@contextmanager
def background(*arguments, port=None, env=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-m", *map(str, arguments)]
    with psutil.Popen(command, env=os.environ | (env or {}), **quiet) as process:
        try:
            while port and not is_listening(port):
                if process.poll() is not None:
                    raise SystemExit(f"{' '.join(command)} did not start")
                time.sleep(0.2)
            yield process
        finally:
            if process.poll() is None:
                for member in [*process.children(recursive=True), process]:
                    member.kill()


def cached_against_empty(bench, repeats, env):
    """Medians of runs that take turns, after one of each to fill the cache and the database."""
    job = bench.new_job(THREE_RECIPES)
    turns = [
        (bench.run(job, env=env), bench.seconds(bench.folder / "empty.py", env=env))
        for _ in range(repeats + 1)
    ]
    return [statistics.median(times) for times in zip(*turns[1:], strict=True)]


def dask_seconds(bench, size, env):
    """The same size of batch on one worker, then on two. Each worker has one core."""
    from distributed import Client

    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["dask", "worker", address, "--nthreads", 1, "--no-nanny", *private]
    with ExitStack() as stack:
        stack.enter_context(background("dask", "scheduler", "--port", port, *private, port=port))
        client = stack.enter_context(Client(address, set_as_default=False))
        cores = psutil.Process().cpu_affinity()
        for workers, core in enumerate((cores[0], cores[-1]), 1):
            process = stack.enter_context(background(*worker, env={"OMP_NUM_THREADS": "1"}))
            process.cpu_affinity([core])
            client.wait_for_workers(workers)
            warm_up = [bench.new_job(SMALL) for _ in range(4)]
            bench.run(*warm_up, "--dask", address, env=env)
            yield bench.batch_seconds(size, SECONDS_OF_WORK, "--dask", address, env=env)


def measure(bench, jobs, repeats):
    alone, stock = cached_against_empty(bench, repeats, env=None)
    port = free_port()
    env = {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    server = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]
    with background(*server, port=port):
        cached, empty = cached_against_empty(bench, repeats, env)
        few, many = (bench.batch_seconds(size, SMALL, env=env) for size in (jobs, 10 * jobs))
        one, two = dask_seconds(bench, jobs, env)
    timings = {
        "cached run of three recipes, against a server": cached,
        "empty flow, against a server": empty,
        "cached run of three recipes, no server": alone,
        "empty flow, no server": stock,
        f"{jobs} small jobs": few,
        f"{10 * jobs} small jobs": many,
        f"{jobs} larger jobs on one Dask worker": one,
        f"{jobs} larger jobs on two Dask workers": two,
    }
    checks = [
        Check("cached run / empty flow, against a server", cached / empty, "≤", 2),
        Check("cached run / empty flow, no server", alone / stock, "<", 1),
        Check(f"{10 * jobs} jobs / {jobs} jobs", many / few, "≤", 11),
        Check("speed-up of two Dask workers over one", one / two, ">", 1),
    ]
    return Findings([{"case": case, "seconds": time} for case, time in timings.items()], checks)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.operations", description=__doc__)
    parser.add_argument("--jobs", type=int, default=20, help="in the smaller batch (default: 20)")
    parser.add_argument("--repeats", type=int, default=3, help="of each cached run (default: 3)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        findings = measure(Bench(Path(folder)), arguments.jobs, arguments.repeats)
    print(markdown("Operations", {"result": findings}))


if __name__ == "__main__":
    main()
