"""The report's charts, as inline SVG."""

import io
from collections.abc import Sequence
from typing import Any, cast

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter, DayLocator
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from models.registry import MODELS
from pipeline.runs.context import Night
from pipeline.runs.results import EvaluateResult, Registered, TrainResult

NIGHTS = 30
CURVES = {"loss": "Training loss, all three stages", "ndcg_at_10": "Validation NDCG@10"}
LIFT_METRICS = {"all_clicks": "Clicks a user", "value": "Value a user"}
COLOURS = {"blend": "#1f2937", "ssept": "#2563eb", "purs": "#d9580c", "popular": "#8a919c"}

Lines = dict[str, tuple[Sequence[Any], Sequence[float]]]


def training_curves(trained: dict[str, TrainResult]) -> list[Markup]:
    """The loss and validation curves. A warm night validates too rarely to have one."""
    curves = {
        name: [epoch for stage in record.stages.values() for epoch in stage["curve"]]
        for name, record in trained.items()
    }
    charts = []
    for key, title in CURVES.items():
        values = {
            name: [epoch[key] for epoch in curve if key in epoch] for name, curve in curves.items()
        }
        lines: Lines = {name: (range(1, len(y) + 1), y) for name, y in values.items() if y}
        if any(len(y) > 1 for y in values.values()):
            axes = _lines(title, "epoch", lines)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            charts.append(_svg(axes))
    return charts


def over_nights(night: Night) -> list[Markup]:
    project, k = night.project, night.config.evaluation.k
    days = [day for day in project.recorded_days() if day <= night.date][-NIGHTS:]
    records = {
        day: found.models for day in days if (found := Night(project, day).find(EvaluateResult))
    }
    charts = []
    for key, title in ((f"ndcg_at_{k}", f"Test NDCG@{k}"), (f"coverage_at_{k}", f"Coverage@{k}")):
        lines: Lines = {}
        for name in night.config.model_settings:
            points = {d: m[name].metrics.get(key) for d, m in records.items() if name in m}
            if known := {day: value for day, value in points.items() if value is not None}:
                lines[name] = list(known), list(known.values())
        if any(len(dates) > 1 for dates, _ in lines.values()):
            axes = _lines(title, "night", lines)
            axes.xaxis.set_major_locator(DayLocator(interval=(days[-1] - days[0]).days // 5 + 1))
            axes.xaxis.set_major_formatter(DateFormatter("%m-%d"))
            charts.append(_svg(axes))
    return charts


def trade_off(models: dict[str, Registered], k: int) -> Markup | None:
    keys = f"unexpectedness_at_{k}", f"ndcg_at_{k}"
    points: Lines = {
        name: ([each.metrics[keys[0]]], [each.metrics[keys[1]]])
        for name, each in models.items()
        if all(key in each.metrics for key in keys)
    }
    if not points:
        return None
    axes = _lines(f"Test NDCG@{k}", "unexpectedness", points, marker_size=8)
    axes.margins(0.15)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    return _svg(axes)


def lift_over_time(lift: dict[str, Any]) -> dict[str, Figure]:
    """By metric, each comparison's difference so far, inside its interval."""
    figures = {}
    for metric, title in LIFT_METRICS.items():
        own = {
            f"{each['arm']} against {each['against']}": points
            for each in lift["comparisons"]
            if (points := each["over_time"].get(metric))
        }
        if not own:
            continue
        lines: Lines = {
            name: ([p["day"] for p in points], [p["difference"] for p in points])
            for name, points in own.items()
        }
        axes = _lines(f"{title}: the difference so far", "day of the experiment", lines, columns=1)
        for line, points in zip(axes.get_lines(), own.values(), strict=True):
            days, low, high = zip(*((p["day"], *p["interval"]) for p in points), strict=True)
            axes.fill_between(days, low, high, color=line.get_color(), alpha=0.15, linewidth=2)
        axes.axhline(0, color="#1f2937", linewidth=0.8)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        figures[metric] = cast(Figure, axes.figure)
    return figures


def lift_charts(lift: dict[str, Any]) -> list[Markup]:
    return [_svg(figure.axes[0]) for figure in lift_over_time(lift).values()]


def _lines(title: str, across: str, lines: Lines, marker_size: int = 3, columns: int = 4) -> Axes:
    axes = Figure((4, 2.8), layout="constrained").add_subplot()
    for name, (x, y) in lines.items():
        colour = COLOURS.get(name, f"C{[*MODELS, *lines].index(name)}")
        style = "o-" if len(x) > 1 else "o"
        axes.plot(x, y, style, label=name, color=colour, markersize=marker_size)
    axes.set_title(title, loc="left", fontsize=11)
    axes.set_xlabel(across)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e5e7eb")
    axes.figure.legend(
        loc="outside lower center", ncols=columns, frameon=False, handletextpad=0.4, columnspacing=1
    )
    return axes


def _svg(axes: Axes) -> Markup:
    text, figure = io.StringIO(), cast(Figure, axes.figure)
    no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": axes.get_title("left")}):
        figure.savefig(text, format="svg", metadata=no_metadata)
    # The SVG is safe as markup: it holds only numbers, and the names of models and arms.
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
