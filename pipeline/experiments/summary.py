"""A study's results as a table, as CSV and as a plot."""

import csv
import io
from typing import Any

from matplotlib.figure import Figure
from pydantic import BaseModel, Field

from pipeline.runtime.storage import Storage
from pipeline.scoring.intervals import LEVEL, Statistic, differs, interval

TABLE = "study.md"
MARKERS = "osD^v<>PXph*"


class Measurement(BaseModel):
    """What a study found for one model with one seed."""

    statistics: dict[str, Statistic] = Field(alias="figures")
    curve: list[dict[str, float]]  # validation metrics after each epoch
    base_auc: bool  # a re-ranker's click estimate is its base scorer's


Results = dict[str, list[Measurement]]


def write_summary(storage: Storage, folder: str, results: Results, k: int) -> None:
    storage.write(f"{folder}/{TABLE}", _table(results, k).encode())
    storage.write(f"{folder}/study.png", _plot(results, k))
    means = [
        [label, metric, *interval(_of(seeds, metric))]
        for label, seeds in results.items()
        for metric in seeds[0].statistics
    ]
    storage.write(f"{folder}/figures.csv", _csv(["model", "metric", "mean", "half_width"], means))
    curves = [
        [label, run, epoch, metric, value]
        for label, seeds in results.items()
        for run, result in enumerate(seeds, start=1)
        for epoch, metrics in enumerate(result.curve, start=1)
        for metric, value in metrics.items()
    ]
    header = ["model", "run", "epoch", "metric", "value"]
    storage.write(f"{folder}/curves.csv", _csv(header, curves))


def _csv(header: list[str], rows: list[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    return text.getvalue().encode()


def _of(seeds: list[Measurement], metric: str) -> list[Statistic]:
    return [result.statistics[metric] for result in seeds if metric in result.statistics]


def _table(results: Results, k: int) -> str:
    columns = {
        "auc": "AUC",
        "click_share_at_10": "HR@10, PURS paper's",
        f"hr_at_{k}": f"HR@{k}",
        f"ndcg_at_{k}": f"NDCG@{k}",
        f"unexpectedness_at_{k}": "Unexpectedness",
        f"far_hits_at_{k}": "Far hits",
        f"coverage_at_{k}": "Coverage",
    }
    first_label, first = next(iter(results.items()))

    def cell(seeds: list[Measurement], metric: str) -> str:
        if not (values := _of(seeds, metric)):
            return "-"
        mean, half_width = interval(values)
        apart = metric in first[0].statistics and differs(values, _of(first, metric))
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


def _plot(results: Results, k: int) -> bytes:
    plot, image = Figure(figsize=(8, 4.5), layout="constrained"), io.BytesIO()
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
    plot.savefig(image, format="png", dpi=110)
    return image.getvalue()
