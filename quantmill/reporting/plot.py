"""The Pareto plot: quality against latency, with size."""

import io
import re
from dataclasses import dataclass
from math import isfinite
from typing import Any

from quantmill.evaluation import gate
from quantmill.reporting.verdict import Assessment

_COLOURS = {"baseline": "#59636e", "ok": "#0b7a5b", "over_budget": "#c2570c"}
_WORDS = {"baseline": "float", "ok": "within budget", "over_budget": "over budget"}
_MAX_LABELS = 14


@dataclass(frozen=True)
class Point:
    name: str
    status: str
    ms: float
    quality: float
    size_mb: float
    reach: float = 0  # of its interval, either way


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    quality: str
    higher_is_better: bool
    featured: str


def chart_of(run: Assessment) -> Chart | None:
    if not (run.model and run.timings and run.featured and run.featured.entrant.evaluation):
        return None
    metric = next(iter(run.featured.entrant.evaluation.metrics), None)
    float_ms, float_mb = run.timings.setups[0].baseline.p50_ms, run.model.original.size_bytes / 1e6
    points = [Point("float", "baseline", float_ms, metric.baseline if metric else 0, float_mb)]
    for standing in run.standings:
        if not (standing.latency and (evaluation := standing.entrant.evaluation)):
            continue
        quality, reach = gate.drift(evaluation), 0.0
        if metric:
            own = evaluation.metrics[0]
            quality, reach = own.value, own.loss.high - own.loss.estimate
        if isfinite(quality):
            ms, size = standing.latency.p50_ms, standing.size_bytes / 1e6
            bar = reach if isfinite(reach) else 0
            points.append(Point(standing.name, standing.status, ms, quality, size, bar))
    label = metric.name if metric else "drift from float (1 is the default limit)"
    return Chart(points, label, bool(metric and metric.higher_is_better), run.featured.name)


def pareto_front(chart: Chart) -> list[Point]:
    """The points that no other beats on both latency and quality, the fastest first."""
    sign, front = 1 if chart.higher_is_better else -1, list[Point]()
    for point in sorted(chart.points, key=lambda point: (point.ms, -sign * point.quality)):
        if not front or sign * point.quality > sign * front[-1].quality:
            front.append(point)
    return front


def draw(chart: Chart) -> str:
    """As SVG that can stand inside a page."""
    import matplotlib
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    style: Any = {
        "svg.fonttype": "none",
        "svg.hashsalt": "quantmill",
        "text.parse_math": False,
        "text.usetex": False,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": "#8c959f",
        "axes.axisbelow": True,
        "axes.formatter.useoffset": False,
    }
    with matplotlib.rc_context(style):
        figure = Figure(figsize=(10.5, 3.5), dpi=72)
        FigureCanvasSVG(figure)
        axes = figure.add_axes((0.07, 0.14, 0.91, 0.76))
        _draw_points(axes, chart)
        _label_points(axes, chart)
        text = io.StringIO()
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    svg = text.getvalue()
    # matplotlib's style sheet would reach beyond the picture
    return re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)


def _draw_points(axes: Any, chart: Chart) -> None:
    front, largest = pareto_front(chart), max(point.size_mb for point in chart.points)
    xs, ys = [p.ms for p in front], [p.quality for p in front]
    axes.step(xs, ys, where="post", color="#8c959f", linewidth=1, linestyle="--", zorder=1)
    for status, colour in _COLOURS.items():
        points = [point for point in chart.points if point.status == status]
        if not points:
            continue
        xs, ys = [p.ms for p in points], [p.quality for p in points]
        reaches = [point.reach for point in points]
        axes.errorbar(xs, ys, reaches, fmt="none", ecolor=colour, alpha=0.35, linewidth=1)
        areas = [max(420 * p.size_mb / largest, 12) for p in points]
        axes.scatter(xs, ys, areas, colour, alpha=0.8, edgecolors="white", zorder=2)
        axes.scatter([], [], 40, colour, label=_WORDS[status])
    qualities = [abs(point.quality) for point in chart.points[1:]]
    if not chart.higher_is_better and qualities and max(qualities) > 30 * min(qualities) > 0:
        axes.set_yscale(
            "symlog", linthresh=min(qualities)
        )  # one broken model would flatten the rest
        axes.yaxis.set_major_formatter("{x:g}")
    axes.margins(0.12, 0.2)
    axes.set_xlim(0, 1.15 * max(point.ms for point in chart.points))
    axes.set_xlabel("median latency (ms)")
    axes.set_ylabel(chart.quality)
    axes.grid(color="#eaeef2")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)


def _label_points(axes: Any, chart: Chart) -> None:
    """Each label takes the nearest free line beside its point; those that matter go first."""
    front = pareto_front(chart)
    ordered = sorted(
        chart.points, key=lambda p: (p.name not in (chart.featured, "float"), p not in front)
    )
    axes.get_ylim()  # settles the limits, on which the transform depends
    place = axes.transData.transform
    bottom, top, right = axes.bbox.y0, axes.bbox.y1, axes.bbox.x1
    taken = [(x - 7, x + 7, y) for x, y in (place((p.ms, p.quality)) for p in chart.points)]
    for point in ordered[:_MAX_LABELS]:
        text = f"{point.name[:40]}, {point.size_mb:.3g} MB"
        (x, y), width = place((point.ms, point.quality)), 5.2 * len(text)
        for rise, side in ((r * 12 * s, d) for r in range(12) for s in (1, -1) for d in (1, -1)):
            start = x + 15 if side > 0 else x - 15 - width
            is_inside = bottom + 6 < y + rise < top and axes.bbox.x0 < start < right - width
            if is_inside and not any(
                start < b and a < start + width and abs(y + rise - line) < 11
                for a, b, line in taken
            ):
                taken.append((start, start + width, y + rise))
                axes.annotate(
                    text,
                    (point.ms, point.quality),
                    (15 * side, rise),
                    textcoords="offset points",
                    ha="left" if side > 0 else "right",
                    va="center",
                    fontweight="bold" if point.name == chart.featured else "normal",
                    arrowprops={"arrowstyle": "-", "color": "#afb8c1", "relpos": (side < 0, 0.5)}
                    if rise
                    else None,
                )
                break
