import json
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from prefect.client.orchestration import get_client

import quantmill
from benchmarks.ports import free_port, is_listening
from quantmill.flows import quantization_flow
from tests.flows.rig import eventually, last_flow_run, task_runs
from tests.jobs import IMPOSSIBLE, write_job

KEY, SECRET = "test-access-key", "test-secret-4f1c9a"


def test_publishing_adds_a_version_and_only_a_success_moves_latest(rig):
    def latest():
        return json.loads(Path("shelf/tiny/latest.json").read_text())["model"]

    first = quantization_flow(write_job(rig.folder, publish="shelf"))
    old = latest()
    second = quantization_flow(write_job(rig.folder, seed=1, publish="shelf"))
    new = latest()
    miss = quantization_flow(write_job(rig.folder, budget=IMPOSSIBLE, publish="shelf"))
    assert miss.exit_code == 3
    assert latest() == new != old
    assert Path("shelf/tiny", old).read_bytes() == first.model.read_bytes()
    assert Path("shelf/tiny", new).read_bytes() == second.model.read_bytes()


def test_a_failure_to_publish_fails_the_run(rig):
    Path("shelf").mkdir()
    Path("shelf/tiny").write_text("a file in the way")
    result = quantization_flow(write_job(rig.folder, publish="shelf"))
    assert result.exit_code == 1
    assert "publishing failed" in result.verdict
    assert not Path("reports/tiny/latest.json").exists()
    assert list(quantmill.history().exit_code) == [1]


def test_an_unknown_protocol_is_refused_early_and_its_credentials_go_nowhere(rig):
    job = json.loads(write_job(rig.folder, publish=f"s4://{KEY}:{SECRET}@bucket").read_text())
    result = quantization_flow(job)
    assert result.exit_code == 2
    assert set(task_runs()) == {"report tiny"}
    assert "s4://bucket" in last_flow_run().model_dump_json()
    assert_no_secret(rig, result.model_dump_json())


def assert_no_secret(rig, *texts):
    with get_client(sync_client=True) as client:
        records = [*client.read_flow_runs(), *client.read_logs(), *client.read_artifacts()]
    assert SECRET not in "".join([*texts, *(record.model_dump_json() for record in records)])
    for folder in (rig.cache, rig.folder / "reports"):
        for path in filter(Path.is_file, folder.rglob("*")):
            assert SECRET.encode() not in path.read_bytes(), path


@pytest.fixture
def bucket(rig):
    """A client of a real S3 server, which has the bucket `models`."""
    import s3fs

    weed = shutil.which("weed")
    assert weed, "this test needs SeaweedFS's weed on PATH; `make test-all` installs it"
    home = rig.folder / "seaweed"
    home.mkdir()
    user = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    actions = ["Admin", "Read", "List", "Write"]
    (home / "s3.json").write_text(json.dumps({"identities": [user | {"actions": actions}]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    options = [
        *["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", f"-dir={home}"],
        *["-master.volumeSizeLimitMB=8", "-volume.max=50", "-s3.port.iceberg=0"],
        *["-s3", "-s3.config=s3.json", *(f"-{name}={port}" for name, port in ports.items())],
        *["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"],
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    rig.env |= {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    with (home / "log").open("w") as log:
        server = subprocess.Popen([weed, "server", *options], cwd=home, stdout=log, stderr=log)
    try:
        eventually(lambda: is_listening(ports["s3.port"]) or server.poll() is not None)
        assert server.poll() is None, (home / "log").read_text()
        client = s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=endpoint, use_listings_cache=False
        )

        def has_bucket():
            with suppress(OSError):
                client.mkdir("models")
            return client.exists("models")

        eventually(has_bucket)
        yield client
    finally:
        server.kill()
        server.wait()


@pytest.mark.slow
def test_a_job_reads_from_and_publishes_to_s3(rig, bucket):
    urls = {"model": "s3://models/tiny.onnx", "data": "s3://models/samples.npz"}
    job = write_job(rig.folder, publish="s3://models/published", **urls)
    for name in ("tiny.onnx", "samples.npz"):
        bucket.pipe_file(f"models/{name}", Path(name).read_bytes())
        Path(name).unlink()

    def published():
        latest = json.loads(bucket.cat_file("models/published/tiny/latest.json"))
        return bucket.cat_file(f"models/published/tiny/{latest['model']}")

    output = rig.run("run", job, "--json")
    first = published()
    assert first == Path(json.loads(output.stdout)["model"]).read_bytes()

    write_job(rig.folder, seed=1, publish="s3://models/published", **urls)
    bucket.pipe_file("models/tiny.onnx", Path("tiny.onnx").read_bytes())
    assert Path(rig.json("run", job)["model"]).read_bytes() == published() != first
    assert len(rig.json("history", "s3://models/published")) == 2

    rig.env["AWS_SECRET_ACCESS_KEY"] = f"wrong-{SECRET}"
    refused = rig.run("run", job, "--set", "model=tiny.onnx", "--set", "data=samples.npz", code=1)
    assert "publishing failed" in refused.stderr
    assert_no_secret(rig, output.stdout, output.stderr, refused.stdout, refused.stderr)
    assert set(rig.noted("contacted")) == {"127.0.0.1"}


@pytest.mark.slow
def test_mlflow_gets_the_settings_figures_report_and_model(rig):
    from mlflow import MlflowClient

    uri = f"sqlite:///{rig.folder}/mlflow.db"
    result = rig.json("run", write_job(rig.folder, mlflow=uri))
    rig.json("run", write_job(rig.folder, mlflow=uri, budget=IMPOSSIBLE), code=3)

    client = MlflowClient(uri)
    refused, run = client.search_runs([client.get_experiment_by_name("quantmill").experiment_id])
    assert (run.info.run_name, run.info.status) == ("tiny", "FINISHED")
    assert refused.info.status == "FAILED"
    assert run.data.params["objective"] == "size"
    assert run.data.metrics["static-fast/sqnr_db"] == result["rows"][1]["sqnr_db"]
    assert "report.html" in [artifact.path for artifact in client.list_artifacts(run.info.run_id)]
    model = client.download_artifacts(run.info.run_id, "model.onnx")
    assert Path(model).read_bytes() == Path(result["model"]).read_bytes()
    assert set(rig.noted("contacted")) == {"127.0.0.1"}
