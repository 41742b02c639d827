"""A run's results as rows, CSV and Markdown."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from quantmill.evaluation.records import Evaluation, Latency, Timings
from quantmill.reporting.records import MAIN_COLUMNS, Row
from quantmill.reporting.verdict import Assessment, Standing, main_drifts

_COLUMNS = (
    "recipe", "status", "reason", "metric", "value", "drop", "drop_low", "drop_high",
    "sqnr_db", "kl", "top1_agreement", "cosine", "latency_p50_ms", "latency_p95_ms",
    "speedup", "speedup_low", "speedup_high", "size_mb", "budget_used", "samples",
    "required_cpu", "host", "measured_at",
)  # fmt: skip
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<!\w)_|_(?!\w)")


def result_rows(run: Assessment) -> list[Row]:
    baseline: Row = {"recipe": "float", "status": "baseline", "reason": ""}
    if run.model:
        baseline["size_mb"] = run.model.original.size_bytes / 1e6
    if evaluation := next((e.evaluation for e in run.entrants if e.evaluation), None):
        baseline |= _metric_cells(evaluation, is_float=True)
    if run.timings:
        baseline |= _latency_cells(run.timings.setups[0].baseline, run.timings)
    rows = [baseline, *(_row(standing, run.timings) for standing in run.standings)]
    columns = dict.fromkeys([*_COLUMNS, *(column for row in rows for column in row)])
    return [{column: row.get(column) for column in columns} for row in rows]


def _row(standing: Standing, timings: Timings | None) -> Row:
    row: Row = {"recipe": standing.name, "status": standing.status, "reason": standing.reason}
    if candidate := standing.entrant.candidate:
        row |= {"size_mb": standing.size_bytes / 1e6, "required_cpu": candidate.required_cpu}
    if evaluation := standing.entrant.evaluation:
        row |= _metric_cells(evaluation, is_float=False) | _drift_cells(evaluation)
    if standing.judgement:
        row["budget_used"] = standing.judgement.used
    if standing.latency and timings:
        row |= _latency_cells(standing.latency, timings)
    return row


def _metric_cells(evaluation: Evaluation, is_float: bool) -> Row:
    row: Row = {"samples": evaluation.samples}
    for index, result in enumerate(evaluation.metrics):
        suffix, drop = f"_{result.name}" if index else "", result.drop
        row.setdefault("metric", result.name)
        row[f"value{suffix}"] = result.baseline if is_float else result.value
        row[f"drop{suffix}"] = 0.0 if is_float else drop.estimate
        if not is_float:
            row |= {f"drop_low{suffix}": drop.low, f"drop_high{suffix}": drop.high}
    return row


def _drift_cells(evaluation: Evaluation) -> Row:
    """The worst over the outputs."""

    def worst(figure: str, pick: Callable[[list[float]], float]) -> float | None:
        figures = [getattr(found, figure) for found in main_drifts(evaluation)]
        known = [value for value in figures if value is not None]
        return pick(known) if known else None

    distance = worst("cosine_distance", max)
    return {
        "sqnr_db": worst("sqnr_db", min),
        "kl": worst("kl", max),
        "top1_agreement": worst("agreement", min),
        "cosine": None if distance is None else 1 - distance,
    }


def _latency_cells(latency: Latency, timings: Timings) -> Row:
    return {
        "latency_p50_ms": latency.p50_ms,
        "latency_p95_ms": latency.p95_ms,
        "speedup": latency.speedup.estimate,
        "speedup_low": latency.speedup.low,
        "speedup_high": latency.speedup.high,
        "host": timings.host,
        "measured_at": timings.measured_at,
    }


def latency_rows(timings: Timings) -> list[Row]:
    """One for each model under each setup."""
    return [
        {
            "recipe": name,
            "provider": setup.provider,
            "threads": setup.threads,
            "shapes": shapes_text(setup.shapes),
            **_latency_cells(latency, timings),
        }
        for setup in timings.setups
        for name, latency in {"float": setup.baseline, **setup.models}.items()
    ]


def shapes_text(shapes: dict[str, tuple[int, ...]], most: int = 4) -> str:
    texts = [f"{name} {list(shape)}" for name, shape in shapes.items()]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if texts[most:] else "")


def write_csv(rows: Sequence[Row], path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    columns = list(dict.fromkeys(column for row in rows for column in row))
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, columns))
        writer.writerows([inert(row.get(column)) for column in columns] for row in rows)


def plain_markdown(text: str) -> str:
    """Markdown that shows the text as it is, on one line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def figure_text(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.4g}"
    return "" if value is None else str(value)


def markdown_table(rows: Sequence[Row], columns: Iterable[str] = MAIN_COLUMNS) -> str:
    """Less the columns that are empty."""
    cells = {name: [plain_markdown(figure_text(row.get(name))) for row in rows] for name in columns}
    cells = {name: texts for name, texts in cells.items() if any(texts)}
    numeric = [any(isinstance(row.get(name), int | float) for row in rows) for name in cells]
    lines = [
        [plain_markdown(name) for name in cells],
        ["--:" if is_numeric else "---" for is_numeric in numeric],
        *map(list, zip(*cells.values(), strict=True)),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown_report(name: str, verdict: str, remarks: Sequence[str], rows: Sequence[Row]) -> str:
    paragraphs = [f"# {plain_markdown(name)}", *map(plain_markdown, [verdict, *remarks])]
    return "\n\n".join([*paragraphs, markdown_table(rows)]) + "\n"
