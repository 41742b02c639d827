"""The jobs of a batch, and their results as one."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from quantmill.config.base import Record
from quantmill.config.job import Job, JobSource, job_files, read_jobs
from quantmill.errors import BadInput, ExitCode, explain
from quantmill.publishing.files import replacing
from quantmill.reporting.records import Row, RunResult
from quantmill.reporting.table import write_csv

if TYPE_CHECKING:
    import pandas as pd


class BatchResult(Record):
    results: list[RunResult]
    folder: Path  # of the combined table

    @property
    def exit_code(self) -> int:
        return ExitCode.worst(result.exit_code for result in self.results).value

    @property
    def verdict(self) -> str:
        published = sum(result.exit_code == ExitCode.PUBLISHED for result in self.results)
        return f"{published} of {len(self.results)} jobs published a model."

    @property
    def rows(self) -> list[Row]:
        return [{"job": result.name, **row} for result in self.results for row in result.rows]

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows)


def failure(name: str, error: Exception) -> RunResult:
    """The result of a job that has no report."""
    row: Row = {"recipe": "", "status": "failed", "reason": explain(error)}
    return RunResult(name=name, verdict=explain(error), exit_code=ExitCode.of(error), rows=[row])


def gather_jobs(sources: Iterable[JobSource], sets: Sequence[str] = ()) -> list[Job | RunResult]:
    """Every job, in order. One that cannot be read becomes a failed result."""
    found: list[Job | RunResult] = []
    files_seen, names_seen = set(), set()
    for number, source in enumerate(sources, 1):
        if not isinstance(source, str | os.PathLike):
            found += _read(source, f"job {number}", sets)
            continue
        try:
            files = job_files([source])
        except BadInput as error:
            files = []
            found.append(failure(str(source), error))
        for file in files:
            if file.absolute() not in files_seen:
                files_seen.add(file.absolute())
                found += _read(file, file.stem, sets)
    for index, job in enumerate(found):
        if isinstance(job, Job):
            if job.name.casefold() in names_seen:  # they would overwrite each other's latest.json
                clash = f"Two jobs are named {job.name}. Give the one for {job.model} another name."
                found[index] = failure(job.name, BadInput(clash))
            names_seen.add(job.name.casefold())
    return found


def _read(source: JobSource, name: str, sets: Sequence[str]) -> Sequence[Job | RunResult]:
    try:
        return read_jobs([source], sets)
    except Exception as error:
        return [failure(name, error)]


def write_batch(batch: BatchResult) -> None:
    with replacing(batch.folder / "results.csv") as partial:
        write_csv(batch.rows, partial)
