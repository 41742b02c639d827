import random
import resource
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from quantmill.cli import main
from quantmill.flows import quantization_flow
from tests.flows.rig import eventually, faulty_metric, finish, task_runs
from tests.jobs import write_job

TWO = ["static-fast", {"name": "other", "base": "static-fast", "per_channel": False}]


def models(folder):
    return {path.name: path.read_bytes() for path in Path(folder).rglob("*.onnx")}


def test_a_segfault_and_an_out_of_memory_kill_are_retried(rig):
    job = write_job(rig.folder, metric=faulty_metric(rig.folder, "segfault", "killed"))
    assert quantization_flow(job).exit_code == 0
    assert max(run.run_count for run in task_runs().values()) == 3


@pytest.mark.slow
def test_a_hang_in_native_code_is_retried(rig):
    job = write_job(rig.folder, metric=faulty_metric(rig.folder, "hang"), step_timeout=20)
    assert rig.json("run", job)["winner"] == "static-fast"
    assert max(run.run_count for run in task_runs().values()) == 2
    eventually(lambda: not rig.survivors())


def test_bad_input_is_not_retried(rig):
    result = quantization_flow(write_job(rig.folder, metric=faulty_metric(rig.folder, "bad input")))
    assert result.exit_code == 2
    assert "row 3 has no label" in result.verdict
    assert len(list(rig.folder.glob("call-*"))) == 1


def test_a_recipe_that_crashes_is_a_failed_row_and_the_other_is_published(rig):
    metric = faulty_metric(rig.folder, "segfault")
    result = quantization_flow(write_job(rig.folder, recipes=TWO, metric=metric, retries=0))
    assert list(result.table.status) == ["baseline", "failed", "ok"]
    assert "SIGSEGV" in result.table.reason[1]
    assert (result.exit_code, result.winner) == (0, "other")


@pytest.mark.parametrize("kills", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_kill_9_loses_nothing(rig, kills):
    job = write_job(rig.folder, recipes=TWO)
    started = time.monotonic()
    process = rig.start("run", job, "--out", "whole")
    eventually(lambda: rig.noted("stored"))
    working = time.monotonic()
    finish(process)
    durations, entries = (working - started, time.monotonic() - working), len(rig.noted("stored"))

    moments = random.Random(kills)
    for attempt in range(kills):
        shutil.rmtree(rig.cache)
        rig.log.unlink()
        process = rig.start("run", job)
        # Starting takes most of the time and holds little of the risk.
        if attempt % 5 == 4:
            time.sleep(moments.uniform(0, durations[0]))
        else:
            after = moments.randrange(1, entries)
            eventually(lambda after=after: len(rig.noted("stored")) >= after)
            time.sleep(moments.uniform(0, durations[1] / entries))
        process.kill()
        process.wait()
        eventually(lambda: not rig.survivors())

        finished = {path: path.read_bytes() for path in rig.cache.rglob("entry.json")}
        result = quantization_flow(job)
        assert models(result.folder) == models("whole")
        assert {path: path.read_bytes() for path in finished} == finished
        assert not list(rig.cache.glob("scratch/*"))


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_stops_a_step_that_would_go_on_for_ten_minutes(rig, jobs):
    metric = faulty_metric(rig.folder, "hang", "hang")
    files = [write_job(rig.folder, f"job{seed}", seed, metric=metric) for seed in range(jobs)]
    process = rig.start("run", *files, "--at-once", 2)
    eventually((rig.folder / "call-0").exists)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in finish(process, code=130).stderr
    eventually(lambda: not rig.survivors())


@pytest.mark.parametrize("damage", ["deleted", "truncated", "altered"])
def test_damaged_cache_files_are_computed_again(rig, damage):
    job = write_job(rig.folder)
    expected = models(quantization_flow(job).folder)
    damaged = [path for path in rig.cache.glob("entries/*/*/*") if path.stat().st_size]
    assert any(path.suffix == ".onnx" for path in damaged)
    for path in damaged:
        content = bytearray(path.read_bytes())
        middle = len(content) // 2
        content[middle] ^= 1
        path.unlink()
        if damage != "deleted":
            path.write_bytes(content[:middle] if damage == "truncated" else content)
    assert models(quantization_flow(job).folder) == expected


def limit_file_size():
    """The kernel then refuses a model's bytes part of the way through, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))


def test_a_full_disk_gives_a_clear_error_and_no_partial_model(rig):
    job = write_job(rig.folder)
    rig.env["PYTHONDONTWRITEBYTECODE"] = "1"
    for filling in ("the store", "the run folder"):
        stderr = rig.run("run", job, "--out", filling, code=1, preexec_fn=limit_file_size).stderr
        assert "disk is full" in stderr
        assert "Traceback" not in stderr
        assert not [path for path in Path(filling).rglob("*") if path.stat().st_size == 8000]
        assert not models(filling)
        assert quantization_flow(job).exit_code == 0


@pytest.mark.parametrize("own_servers", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_four_simultaneous_first_runs_succeed_and_compute_each_step_once(rig, own_servers):
    job = write_job(rig.folder)
    if own_servers:
        rig.without_server()
    for process in [rig.start("run", job) for _ in range(4)]:
        finish(process)
    stored = Counter(rig.noted("stored"))
    assert set(stored.values()) == {1}
    assert sum(key.startswith("rewrite") for key in stored) == 1
    assert len({path.read_bytes() for path in rig.folder.glob("reports/*/*/model.onnx")}) == 1


def test_a_run_survives_constant_pruning_and_its_folder_outlives_the_store(rig):
    process = rig.start("run", write_job(rig.folder, recipes=TWO), "--out", "out")
    while process.poll() is None:
        main(["cache", "prune", "--max-size", "0"])
        time.sleep(0.05)
    finish(process)
    assert set(Counter(rig.noted("stored")).values()) == {1}
    main(["cache", "prune", "--max-size", "0"])
    assert not list(rig.cache.glob("entries/*"))
    assert main(["verify", "out"]) == 0
