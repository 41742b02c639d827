"""Apply the gate, and write the run folder. Budgets are applied afresh, so this is never cached."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from quantmill.config.job import Job
from quantmill.errors import explain
from quantmill.evaluation.keys import timing_parts
from quantmill.evaluation.records import NodeTime, Timings
from quantmill.graph.records import LoadedModel, ModelFile
from quantmill.publishing.files import copy_model, replacing
from quantmill.reporting.plot import chart_of, draw
from quantmill.reporting.record import RUN_FILE, run_record
from quantmill.reporting.records import Outcome, RunResult
from quantmill.reporting.table import latency_rows, markdown_report, result_rows, write_csv
from quantmill.reporting.verdict import Assessment, Entrant
from quantmill.store import Store


def report(
    store: Store,
    job: Job,
    model: LoadedModel | None,
    outcomes: list[Outcome],
    timings: Timings | None,
    out: Path | None,
) -> RunResult:
    """With no `out`, only the verdict and the rows."""
    entrants = [
        Entrant(o.recipe.name, o.recipe, o.candidate, o.evaluation, o.error, o.bad_input)
        for o in outcomes
    ]
    return conclude(store, Assessment(job, model, entrants, timings), out)


def conclude(store: Store, run: Assessment, out: Path | None) -> RunResult:
    result = RunResult(
        name=run.job.name,
        verdict=run.verdict,
        exit_code=run.exit_code,
        rows=result_rows(run),
        folder=out,
        winner=run.winner and run.winner.name,
        remarks=tuple(run.remarks),
    )
    if out is None:
        return result

    out.mkdir(parents=True, exist_ok=True)
    with replacing(out / "results.csv") as partial:
        write_csv(result.rows, partial)
    if run.timings and run.timings.setups[1:]:
        with replacing(out / "latency.csv") as partial:
            write_csv(latency_rows(run.timings), partial)
    _write(
        out / "report.md", markdown_report(result.name, result.verdict, run.remarks, result.rows)
    )
    _write(out / "report.html", _page(store, run, result))
    for entrant in run.entrants:
        if entrant.recipe and entrant.candidate:
            copy_model(entrant.candidate.file, out / "models" / f"{entrant.name}.onnx")
            recipe = entrant.recipe.model_dump_json(indent=2)
            _write(out / "recipes" / f"{entrant.name}.json", recipe + "\n")
    _write(out / RUN_FILE, run_record(run, result))
    # Last, so that a folder with model.onnx in it is a complete one.
    if run.winner and (best := run.winner.entrant).recipe and best.candidate:
        copy_model(best.candidate.file, out / "model.onnx")
        return result.model_copy(update={"model": out / "model.onnx"})
    return result


def _write(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def _page(store: Store, run: Assessment, result: RunResult) -> str:
    from quantmill.reporting.page import render

    plot, remarks = "", list(result.remarks)
    profiles: dict[str, Sequence[NodeTime]] = {}
    if chart := chart_of(run):
        plot = store.fetch(store.key("plot", chart=asdict(chart)), lambda _: draw(chart)).value
        assert run.model and run.featured and run.featured.entrant.candidate
        files = {"float": run.model.original, chart.featured: run.featured.entrant.candidate.file}
        try:
            profiles = {name: _profile(store, run.job, run.model, f) for name, f in files.items()}
        except Exception as error:  # the models are sound without it
            remarks.append(f"Profiling failed: {explain(error)}")
    return render(run, result.rows, remarks, plot, profiles)


def _profile(store: Store, job: Job, model: LoadedModel, file: ModelFile) -> list[NodeTime]:
    def build(_: Path) -> Any:
        from quantmill.evaluation.latency import setups
        from quantmill.evaluation.profile import node_times
        from quantmill.evaluation.running import kernel_config
        from quantmill.evaluation.survey import required_samples

        samples = required_samples(job.data, model.interface, "evaluation")
        feeds, threads, _provider = next(setups(samples, model.interface, job.latency))
        times = node_times(file.path, feeds, threads, kernels=kernel_config(job.target))
        return [kernel.model_dump(exclude={"inputs", "outputs"}) for kernel in times]

    key = store.key("profile", file=file.digest, **timing_parts(job, model))
    return [NodeTime.model_validate(kernel) for kernel in store.fetch(key, build).value]
