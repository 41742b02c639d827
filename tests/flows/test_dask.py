import socket

import pytest

from benchmarks.ports import free_port, is_listening
from tests.flows.rig import eventually, faulty_metric
from tests.jobs import distance_from_float, write_job


@pytest.fixture
def cluster(rig):
    """The scheduler's address, and two workers of one thread."""
    from distributed import Client

    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    rig.background("scheduler", "--port", port, *private, module="dask")
    workers = [
        rig.background("worker", address, "--nthreads", 1, "--no-nanny", *private, module="dask")
        for _ in range(2)
    ]
    eventually(lambda: is_listening(port))
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2)
    return address, workers


def test_workers_share_a_batch_and_losing_one_is_survived(rig, cluster):
    address, workers = cluster
    jobs = [write_job(rig.folder, f"job{seed}", seed) for seed in range(3)]
    write_job(rig.folder, "job0", 0, metric=faulty_metric(rig.folder, "lose the worker"))
    batch = rig.json("run", *jobs, "--dask", address)

    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    computed_under = {int(path.read_text()) for path in rig.folder.glob("call-*")}
    assert computed_under == {worker.pid for worker in workers}
    for job in batch["jobs"]:
        assert distance_from_float(f"{job['name']}.onnx", job["model"]) < 0.3
        assert {row["host"] for row in job["rows"]} == {socket.gethostname()}
