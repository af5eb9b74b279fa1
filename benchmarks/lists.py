"""The time of `publish` with five named lists beside the main one, against the main one alone."""

import time
from collections.abc import Iterator
from datetime import date
from statistics import median
from typing import Any

import pandas as pd

from benchmarks.datasets import KEPT, data_folder
from pipeline.config.loading import config_from
from pipeline.night import run_night, run_step
from pipeline.project import Project
from pipeline.runs.context import Night

FOLDER, NIGHTS, ROUNDS = KEPT / "lists", (date(2011, 11, 29), date(2011, 11, 30)), 3
CATEGORIES = 10
LISTS = {
    "buy_again": {"items": "seen"},
    "new_to_you": {"items": "new", "k": 20},
    "discover": {"items": "new", "discovery": 0.5},
    "by_department": {"per": "category", "k": 5},
    "spring": {"where": "price > 3", "boost": "price", "pins": ["22423"], "rest_days": 3},
}


def _write_item_file() -> None:
    """Online Retail has none. A category is one of the commonest last words of a title."""
    files = sorted((data_folder() / "online-retail").glob("*.csv"))
    lines = pd.concat(pd.read_csv(f, dtype={"StockCode": str}, encoding="latin-1") for f in files)
    sold = lines.dropna(subset="CustomerID").groupby("StockCode")
    items = sold.agg(title=("Description", "first"), price=("UnitPrice", "median"))
    words = items["title"].str.split().str[-1]
    items["kind"] = words.where(words.isin(words.value_counts().index[: CATEGORIES - 1]), "OTHER")
    FOLDER.mkdir(parents=True, exist_ok=True)
    items.to_csv(FOLDER / "items.csv")


def _project(lists: dict[str, Any]) -> Project:
    columns = {
        "user": "CustomerID",
        "item": "StockCode",
        "time": "InvoiceDate",
        "basket": "InvoiceNo",
    }
    config = {
        "events": {
            "path": str(data_folder() / "online-retail"),
            "columns": columns,
            "where": "Quantity > 0",
        },
        "items": {
            "path": "items.csv",
            "columns": {"item": "StockCode", "title": "title", "category": "kind"},
        },
        "models": {"ssept": {"epochs": 2}, "purs": {"epochs": 1}},  # scoring takes as long
        "lists": lists,
    }
    return Project(config_from(config, FOLDER / "nightrec.yaml"))


def table(_: list[str]) -> Iterator[list[object]]:
    _write_item_file()
    for day in NIGHTS if _project(LISTS).live_date() != NIGHTS[-1] else ():
        run_night(_project(LISTS), day)
    seconds: dict[int, list[float]] = {0: [], len(LISTS): []}
    for lists in [{}, LISTS] * ROUNDS:
        started = time.perf_counter()
        run_step(Night(_project(lists), NIGHTS[-1], force=True), "publish")
        seconds[len(lists)].append(time.perf_counter() - started)
    yield ["named lists", "seconds, each round", "median over that of none"]
    for count, rounds in seconds.items():
        yield [
            count,
            ", ".join(f"{e:.1f}" for e in rounds),
            f"{median(rounds) / median(seconds[0]):.2f}",
        ]
