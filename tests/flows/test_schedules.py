import json
import shutil
import signal
from pathlib import Path

import pytest
from prefect.artifacts import Artifact
from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_URL, temporary_settings

import quantmill
from benchmarks.ports import free_port, is_listening
from quantmill.cli import main
from tests.flows.rig import eventually, faulty_metric, task_runs
from tests.jobs import write_job


def flow_runs(state):
    with get_client(sync_client=True) as client:
        runs = [run for run in client.read_flow_runs() if run.state_name == state]
    return sorted(runs, key=lambda run: run.created)


@pytest.fixture
def serve(rig):
    """Starts `quantmill serve` with a server of its own, at which Prefect's client then points."""
    rig.without_server()
    rig.env |= {
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
        "PREFECT_SERVER_SERVICES_SCHEDULER_MIN_SCHEDULED_TIME": "PT1M",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(rig.folder / "ui"),
    }
    port = free_port()

    def start(job, cron):
        process = rig.background("serve", job, "--cron", cron, "--port", port)
        eventually(lambda: "Serving" in (rig.folder / "background.log").read_text())
        assert is_listening(port)
        return process, f"http://127.0.0.1:{port}"

    with temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{port}/api"}):
        yield start


@pytest.mark.slow
def test_a_cron_schedule_fires_twice_the_second_time_from_the_cache(rig, serve):
    job = write_job(rig.folder)
    process, url = serve(job, "* * * * *")

    def finished():
        return [run for run in flow_runs("Completed") if run.name == "tiny"]

    eventually(finished)
    stored = rig.noted("stored")
    write_job(rig.folder, budget={"max_size_mb": 7})
    first, second = eventually(lambda: len(finished()) >= 2 and finished()[:2])
    assert task_runs(first)["rewrite static-fast"].state_name == "Completed"
    assert task_runs(second)["rewrite static-fast"].state_name == "Cached"
    assert task_runs(second)["evaluate static-fast"].state_name == "Cached"
    assert stored == rig.noted("stored") != []
    record = json.loads(Path(quantmill.history().folder[1], "run.json").read_text())
    assert record["job"]["budget"]["max_size_mb"] == 7

    look_at_the_ui(url, second, rig.folder)
    process.send_signal(signal.SIGINT)
    eventually(lambda: not rig.survivors())
    assert set(rig.noted("contacted")) == {"127.0.0.1"}


def look_at_the_ui(url, run, folder):
    from playwright.sync_api import expect, sync_playwright

    table = Artifact.get("results-tiny")
    chromium = shutil.which("chromium")
    assert chromium, "this test needs chromium on PATH"
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[only_loopback, "--no-proxy-server"]
        )
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        views = {
            "runs": ("runs", "batch of tiny"),
            "tasks": (f"runs/flow-run/{run.id}?tab=Task+Runs", "rewrite static-fast"),
            "verdict": ("artifacts/key/results-tiny", "static-fast meets the budget"),
            "table": (f"artifacts/artifact/{table.id}", "latency_p50_ms"),
        }
        for name, (path, text) in views.items():
            page.goto(f"{url}/{path}")
            try:
                expect(page.get_by_text(text).first).to_be_visible(timeout=60_000)
            finally:
                page.screenshot(path=folder / f"{name}.png")
        browser.close()


@pytest.mark.slow
def test_a_run_that_would_overlap_is_cancelled(rig, serve):
    serve(write_job(rig.folder, metric=faulty_metric(rig.folder, "hang")), "0 0 1 1 *")
    with get_client(sync_client=True) as client:
        [deployment] = eventually(client.read_deployments)
        client.create_flow_run_from_deployment(deployment.id)
        eventually((rig.folder / "call-0").exists)
        second = client.create_flow_run_from_deployment(deployment.id)
    assert [run.id for run in eventually(lambda: flow_runs("Cancelled"))] == [second.id]


@pytest.mark.slow
def test_a_process_worker_runs_the_shipped_deployment(rig):
    shutil.copy(Path(__file__).parents[2] / "prefect.yaml", rig.folder)
    jobs, reports = json.dumps([str(write_job(rig.folder))]), json.dumps(str(rig.folder / "runs"))
    for command in (
        ["work-pool", "create", "quantmill", "--type", "process"],
        ["deploy", "--name", "nightly", "--param", f"jobs={jobs}", "--param", f"reports={reports}"],
        ["deployment", "run", "quantmill-batch/nightly"],
        ["worker", "start", "--pool", "quantmill", "--run-once"],
    ):
        rig.run("--no-prompt", *command, module="prefect")
    assert list(quantmill.history("runs").exit_code) == [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cron", "nightly"], "schedule is not valid"),
        (["--cron", "0 2 * * *", "--timezone", "Atlantis"], "Atlantis"),
        (["--cron", "0 2 * * *", "--set", "publish=s3://key:secret@bucket"], "holds credentials"),
    ],
)
def test_serve_refuses_bad_input(rig, capsys, options, message):
    assert main(["serve", str(write_job(rig.folder)), *options]) == 2
    assert message in capsys.readouterr().err
