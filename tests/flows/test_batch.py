import json

import pandas as pd
import pytest

from quantmill.errors import ExitCode
from quantmill.flows import batch_flow
from tests.jobs import IMPOSSIBLE, distance_from_float, write_job, write_model


def test_failures_do_not_stop_the_rest_and_one_table_and_exit_code_sum_up(rig):
    jobs = rig.folder / "jobs"
    write_job(jobs, "good", 1)
    write_job(jobs, "large", 2, budget=IMPOSSIBLE)
    write_job(jobs, "corrupt", 3)
    (jobs / "corrupt.onnx").write_text("not a model")
    (jobs / "broken.yaml").write_text("model: [")
    batch = rig.json("run", jobs, "--out", "out", "--at-once", 2, code=2)
    codes = {job["name"]: job["exit_code"] for job in batch["jobs"]}
    assert codes == {"broken": 2, "corrupt": 2, "good": 0, "large": 3}
    assert set(pd.read_csv("out/results.csv").job) == set(codes)
    assert [path.parent.name for path in rig.folder.glob("out/*/model.onnx")] == ["good"]


def test_unchanged_jobs_start_no_process_and_store_nothing(rig):
    jobs = [write_job(rig.folder, f"job{seed}", seed) for seed in range(2)]
    assert batch_flow(jobs).exit_code == 0
    assert "2 of 2 jobs published" in rig.run("run", *jobs).stdout
    assert (len(rig.noted("started")), rig.noted("stored")) == (1, [])


def test_a_glob_that_extends_a_shared_file_gives_each_model_its_own_run(rig):
    write_job(rig.folder, "shared")
    sources = [write_model(rig.folder / f"models/m{seed}.onnx", seed) for seed in (1, 2)]
    job = rig.folder / "fleet.yaml"
    job.write_text("extends: shared.yaml\nmodel: models/*.onnx\n")
    batch = batch_flow([job])
    assert list(batch.table.job.unique()) == ["fleet-m1", "fleet-m2"]
    for source, result in zip(sources, batch.results, strict=True):
        assert distance_from_float(source, result.model) < 0.3
        assert (result.folder.parent / "latest.json").exists()


def test_a_second_job_of_the_same_name_is_refused(rig):
    job = json.loads(write_job(rig.folder).read_text())
    first, second = batch_flow([job, job]).results
    assert (first.exit_code, second.exit_code) == (0, 2)
    assert "Two jobs are named tiny" in second.verdict


@pytest.mark.parametrize(
    ("codes", "expected"), [([0, 3, 1, 2], 2), ([3, 1, 0], 1), ([0, 3], 3), ([0, 0], 0)]
)
def test_a_batch_exits_with_the_gravest_code(codes, expected):
    assert ExitCode.worst(codes) == expected
