"""Apply a finished run's gate again, on this host."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from quantmill.config.job import read_job
from quantmill.data.fingerprint import fingerprint
from quantmill.data.fingerprint_0_1 import fingerprint_0_1
from quantmill.errors import BadInput, ExitCode
from quantmill.graph.sources import locate_model
from quantmill.publishing.folders import find_run
from quantmill.reporting.record import read_record
from quantmill.reporting.records import RunResult
from quantmill.steps.compare import compare
from quantmill.store import Store


def verify(store: Store, run: Path, sets: Sequence[str] = ()) -> RunResult:
    folder = find_run(run).absolute()
    record = read_record(folder)
    if not record["winner"]:
        verdict = f"{folder} has no model to verify. Its verdict was: {record['verdict']}"
        code = ExitCode(record["exit_code"])
        return RunResult(name=record["name"], verdict=verdict, exit_code=code, rows=record["rows"])

    # The recipes have done their work, and the files that they name may not be on this host.
    settings = {key: value for key, value in record["job"].items() if key != "recipes"}
    job = read_job(settings, sets)
    if locate_model(store, job.model).digest != record["inputs"]["model"]:
        cure = "Name that one with --set model=PATH."
        raise BadInput(f"{job.model} is not the float model that {folder} was made from. {cure}")
    recorded = record["inputs"]["data"]["evaluation"]
    is_same_data = fingerprint(job.data, "evaluation") == recorded
    if job.data and not is_same_data:
        is_same_data = fingerprint_0_1(job.data, settings["data"], "evaluation") == recorded
    if not is_same_data and job.data == read_job(settings).data:
        raise BadInput(
            f"The evaluation data has changed since {folder} was made, and may now hold samples "
            "that calibrated it. Restore it, or name unseen data with --set data=PATH."
        )
    afresh = replace(store, since=time.time())
    result = compare(afresh, job, {record["winner"]: folder / "model.onnx"})
    remarks = () if is_same_data else ("This is not the data that the run was judged on.",)
    return result.model_copy(update={"remarks": (*result.remarks, *remarks)})
