"""A study's results as a table, as CSV and as a plot."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure as Plot

from pipeline.runtime.storage import replacing
from pipeline.scoring.intervals import LEVEL, Figure, differs, interval

TABLE, FIGURES, CURVES, PLOT = "study.md", "figures.csv", "curves.csv", "study.png"
MARKERS = "osD^v<>PXph*"


class Result(NamedTuple):
    """Of one model on one seed."""

    figures: dict[str, Figure]
    curve: list[dict[str, float]]  # validation metrics after each epoch
    base_auc: bool  # a re-ranker's click estimate is its base scorer's


Results = dict[str, list[Result]]


def write_summary(folder: Path, results: Results, k: int) -> None:
    with replacing(folder / TABLE) as partial:
        partial.write_text(_table(results, k), encoding="utf-8")
    with replacing(folder / PLOT) as partial:
        _plot(results, k).savefig(partial, format="png", dpi=110)
    figures = [
        [label, metric, *interval(_of(seeds, metric))]
        for label, seeds in results.items()
        for metric in seeds[0].figures
    ]
    _write_csv(folder / FIGURES, ["model", "metric", "mean", "half_width"], figures)
    curves = [
        [label, run, epoch, metric, value]
        for label, seeds in results.items()
        for run, result in enumerate(seeds, start=1)
        for epoch, metrics in enumerate(result.curve, start=1)
        for metric, value in metrics.items()
    ]
    _write_csv(folder / CURVES, ["model", "run", "epoch", "metric", "value"], curves)


def _write_csv(path: Path, header: list[str], rows: list[list[Any]]) -> None:
    with replacing(path) as partial, partial.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def _of(seeds: list[Result], metric: str) -> list[Figure]:
    return [result.figures[metric] for result in seeds if metric in result.figures]


def _table(results: Results, k: int) -> str:
    columns = {
        "auc": "AUC",
        "click_share_at_10": "HR@10, PURS paper's",
        f"hr_at_{k}": f"HR@{k}",
        f"ndcg_at_{k}": f"NDCG@{k}",
        f"unexpectedness_at_{k}": "Unexpectedness",
        f"coverage_at_{k}": "Coverage",
    }
    first_label, first = next(iter(results.items()))

    def cell(seeds: list[Result], metric: str) -> str:
        if not (figures := _of(seeds, metric)):
            return "-"
        mean, half_width = interval(figures)
        apart = metric in first[0].figures and differs(figures, _of(first, metric))
        borrowed = seeds[0].base_auc and metric in ("auc", "click_share_at_10")
        spread = "" if half_width is None else f" ± {half_width:.3f}"
        return f"{mean:.3f}{spread}{' ‡' * apart}{' †' * borrowed}"

    rows = [["Model", *columns.values()], ["---"] * (len(columns) + 1)]
    rows += [[label, *(cell(seeds, each) for each in columns)] for label, seeds in results.items()]
    sources = "users" if len(first) == 1 else f"users and {len(first)} seeds"
    notes = (
        f"± is a {LEVEL:.0%} interval over {sources}. ‡ differs from {first_label} at that level, "
        "paired by user.\n† is a re-ranker's base scorer's."
    )
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", notes, ""])


def _plot(results: Results, k: int) -> Plot:
    plot = Plot(figsize=(8, 4.5), layout="constrained")
    axes = plot.subplots()
    for number, (label, seeds) in enumerate(results.items()):
        across, up = (_of(seeds, f"{metric}_at_{k}") for metric in ("unexpectedness", "ndcg"))
        if across:
            (x, x_error), (y, y_error) = interval(across), interval(up)
            marker = MARKERS[number % len(MARKERS)]
            axes.errorbar(x, y, y_error, x_error, marker, elinewidth=0.6, label=label)
    axes.set(xlabel=f"Unexpectedness@{k}", ylabel=f"NDCG@{k}")
    axes.grid(alpha=0.3)
    plot.legend(loc="outside right center", frameon=False)
    return plot
