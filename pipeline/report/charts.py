"""The report's charts, as inline SVG."""

import io
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter, DayLocator, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from models.registry import MODELS
from pipeline.histories.days import Days
from pipeline.runs.context import Night
from pipeline.runs.results import EvaluateResult, Registered, TrainResult

NIGHTS = 30
TIMED = ["validate", "clicks", "sequences", "counts", "train", "evaluate", "promote", "publish"]
TIMED += ["export", "neighbours"]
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
    charts: dict[str, Lines] = {"Events a day": _daily_events(night)}
    for key, title in (
        (f"ndcg_at_{k}", f"NDCG@{k} on each night's test window"),
        (f"coverage_at_{k}", f"Share of all items in some top {k}"),
    ):
        lines = charts[title] = {}
        for name in night.config.model_settings:
            points = {d: m[name].metrics.get(key) for d, m in records.items() if name in m}
            if known := {day: value for day, value in points.items() if value is not None}:
                lines[name] = list(known), list(known.values())
    drawn = [
        _by_day(t, own) for t, own in charts.items() if any(len(x) > 1 for x, _ in own.values())
    ]
    return drawn + _step_times(night, days)


def _daily_events(night: Night) -> Lines:
    days, lines = [night.date - timedelta(back) for back in reversed(range(NIGHTS))], {}
    for source in night.config.events:
        events = Days.of(night.project, source).events
        if any(day in events for day in days):
            own = [day for day in days if day >= min(events)]
            lines[source.name] = own, [events.get(day, 0) for day in own]
    return dict(lines)


def _by_day(title: str, lines: Lines) -> Markup:
    axes = _lines(title, "", lines)
    _mark_days(axes, [day for days, _ in lines.values() for day in days])
    axes.set_ylim(0, 1.1 * max(max(values) for _, values in lines.values()) or 1)
    return _svg(axes)


def _step_times(night: Night, days: list[date]) -> list[Markup]:
    """A bar for each night, of the steps that have a record."""
    seconds: dict[str, np.ndarray] = {}
    for number, day in enumerate(days):
        for step in TIMED:
            keys = night.project.storage.find(Night(night.project, day).key(f"{step}*.json"))
            if total := sum(night.project.storage.read_json(k).get("seconds", 0) for k in keys):
                seconds.setdefault(step, np.zeros(len(days)))[number] = total
    if not seconds:
        return []
    axes, below = _axes("Minutes of each step", ""), np.zeros(len(days))
    for step in (step for step in TIMED if step in seconds):
        colour = f"C{TIMED.index(step)}"
        axes.bar(np.array(days), seconds[step] / 60, bottom=below, label=step, color=colour)
        below += seconds[step] / 60
    _mark_days(axes, [*days, days[-1] - timedelta(6)])
    _add_legend(axes, 3)
    return [_svg(axes)]


def _mark_days(axes: Axes, days: list[date]) -> None:
    axes.set_xlim(date2num(min(days)) - 0.7, date2num(max(days)) + 0.7)
    axes.xaxis.set_major_locator(DayLocator(interval=(max(days) - min(days)).days // 5 + 1))
    axes.xaxis.set_major_formatter(DateFormatter("%m-%d"))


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
    axes = _axes(title, across)
    for name, (x, y) in lines.items():
        colour = COLOURS.get(name, f"C{[*MODELS, *lines].index(name)}")
        style = "o-" if len(x) > 1 else "o"
        axes.plot(x, y, style, label=name, color=colour, markersize=marker_size)
    _add_legend(axes, columns)
    return axes


def _axes(title: str, across: str) -> Axes:
    axes = Figure((4, 2.8), layout="constrained").add_subplot()
    axes.set_title(title, loc="left", fontsize=11)
    axes.set_xlabel(across)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e5e7eb")
    axes.set_axisbelow(True)
    return axes


def _add_legend(axes: Axes, columns: int) -> None:
    axes.figure.legend(
        loc="outside lower center", ncols=columns, frameon=False, handletextpad=0.4, columnspacing=1
    )


def _svg(axes: Axes) -> Markup:
    text, figure = io.StringIO(), cast(Figure, axes.figure)
    no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": axes.get_title("left")}):
        figure.savefig(text, format="svg", metadata=no_metadata)
    # The SVG is safe as markup: it holds only numbers, and the names of models, arms and sources.
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
