"""report.html: one file that works offline."""

import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from ruamel.yaml import YAML

from quantmill import __version__
from quantmill.evaluation.records import NodeTime
from quantmill.graph.records import NodeNote
from quantmill.reporting.record import reproducing_job
from quantmill.reporting.records import Row
from quantmill.reporting.table import latency_rows, shapes_text
from quantmill.reporting.verdict import Assessment
from quantmill.store.hashing import library_versions

_WORST_LAYERS = 12
_OPERATORS = 10


@dataclass
class Share:
    """The kernels of one operator type."""

    op_type: str
    integer: bool
    ms: float = 0
    kernels: list[NodeTime] = field(default_factory=list)


def render(
    run: Assessment,
    rows: Sequence[Row],
    remarks: Sequence[str],
    plot: str,
    profiles: Mapping[str, Sequence[NodeTime]],
) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "shapes": shapes_text}
    featured = run.featured
    entrant = featured.entrant if featured else None
    notes = entrant.candidate.notes() if entrant and entrant.recipe and entrant.candidate else []
    measured = {i: note.sqnr_db for i, note in enumerate(notes) if note.sqnr_db is not None}
    shares = {name: _shares(times) for name, times in profiles.items()}
    return environment.get_template("report.html.j2").render(
        run=run,
        featured=featured,
        rows=rows,
        present={column for row in rows for column, value in row.items() if value is not None},
        remarks=remarks,
        plot=plot,
        latencies=latency_rows(run.timings) if run.timings and run.timings.setups[1:] else [],
        layers=[notes[i] for i in sorted(measured, key=measured.__getitem__)[:_WORST_LAYERS]],
        reasons=_by_reason(notes),
        shares=shares,
        most_ms=max((s.ms for each in shares.values() for s in each), default=0) or 1,
        operators=_OPERATORS,
        config=_as_yaml(reproducing_job(run)),
        versions={"quantmill": __version__, **library_versions()},
    )


def _figure(value: float | None, style: str = ".4g") -> str:
    if value is None:
        return ""
    if math.isnan(value):
        return "undefined"
    # Trailing zeros stay, so that a column's digits line up.
    return format(value, f"#{style}" if value and "g" in style else style).removesuffix(".")


def _shares(times: Sequence[NodeTime]) -> list[Share]:
    shares: dict[tuple[str, bool], Share] = {}
    for kernel in times:
        key = kernel.op_type, kernel.integer
        share = shares.setdefault(key, Share(*key))
        share.ms += kernel.ms
        share.kernels.append(kernel)
    return sorted(shares.values(), key=lambda share: -share.ms)


def _by_reason(notes: Sequence[NodeNote]) -> dict[str, list[NodeNote]]:
    groups: dict[str, list[NodeNote]] = defaultdict(list)
    for note in notes:
        if note.reason:
            groups[note.reason].append(note)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _as_yaml(document: Any) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.representer.sort_base_mapping_type_on_output = False
    writer.width = 1000  # a path is never folded
    writer.dump(document, text)
    return text.getvalue()
