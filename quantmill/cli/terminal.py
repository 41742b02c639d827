"""What commands show: progress on standard error, and tables on standard output."""

import json
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from quantmill.progress import listening

_LOG_EVERY_S = 10


@contextmanager
def showing_progress() -> Iterator[None]:
    """Bars that vanish on a terminal; elsewhere, a line now and then for a long loop."""
    with _bars() if sys.stderr.isatty() else _lines():
        yield


@contextmanager
def _bars() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    display = Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    bars: dict[tuple[int, str], TaskID] = {}

    def show(description: str, done: int, total: int | None) -> None:
        key = threading.get_ident(), description
        if key not in bars:
            bars[key] = display.add_task(description, total=total)
        display.update(bars[key], completed=done)
        if done == total:
            display.remove_task(bars.pop(key))

    with display, listening(show):
        yield


@contextmanager
def _lines() -> Iterator[None]:
    last = time.monotonic()

    def show(description: str, done: int, total: int | None) -> None:
        nonlocal last
        if done != total and time.monotonic() - last > _LOG_EVERY_S:
            last = time.monotonic()
            print(description + (f": {done} of {total}" if total else ""), file=sys.stderr)

    with listening(show):
        yield


def print_json(document: object) -> None:
    """Strict JSON, in which a figure that is not finite is null."""
    strict = json.loads(json.dumps(document, default=str), parse_constant=lambda _: None)
    print(json.dumps(strict, indent=2))


def print_table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Aligned columns, less those that are empty."""
    from quantmill.reporting.table import figure_text

    cells = {name: [figure_text(row.get(name)) for row in rows] for name in columns}
    padded = []
    for name, texts in cells.items():
        if any(texts):
            numeric = any(isinstance(row.get(name), int | float) for row in rows)
            width = max(map(len, [name, *texts]))
            padded.append([(t.rjust if numeric else t.ljust)(width) for t in [name, *texts]])
    for line in zip(*padded, strict=True):
        print("  ".join(line).rstrip())
