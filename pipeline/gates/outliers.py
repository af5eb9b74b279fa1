"""Count each recent day's outliers, which the input gate leaves out as training does."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.data.histories import SECONDS_PER_DAY, Histories, offsets_of
from models.data.outliers import find_outliers
from pipeline.config.schema import Clicks
from pipeline.config.sources import Events
from pipeline.histories.clicks import is_click
from pipeline.histories.days import Days
from pipeline.ingestion.entries import Entry
from pipeline.project import Project
from pipeline.runs.context import Night
from pipeline.runtime.spark import ship_code
from pipeline.tables.equality import row_hashes
from pipeline.tables.files import Files

COLUMNS = ["user_id", "item_id", "event_time", "rating", "event_type", "source"]


class SourceDays(NamedTuple):
    """One source's daily counts, and its files up to the night."""

    source: Events
    days: Days
    files: list[Entry]

    @classmethod
    def of(cls, project: Project, source: Events, files: list[Entry]) -> Self:
        own = [each for each in files if project.config.source_called(each["source"]) is source]
        return cls(source, Days.of(project, source), own)


def without_outliers(night: Night, events: Files, sources: list[SourceDays]) -> list[SourceDays]:
    """The days' counts without crawlers and bursts of new accounts. One executor finds them."""
    project = night.project
    # The weeks that count as usual, and as many before them to tell the new accounts by.
    dates = [night.date - timedelta(n) for n in range(2 * 7 * night.config.gates.weeks, -1, -1)]
    edges = [*map(project.start_of, dates), project.end_of(night.date)]
    ship_code(project.spark)
    names = [each.source.name for each in sources]
    task = partial(_outliers_by_day, clicks=night.config.clicks, edges=edges, sources=names)
    (found,) = project.spark.sparkContext.parallelize([events], 1).map(task).collect()
    ordinary = []
    for each, counts in zip(sources, found, strict=True):
        left_events, left_clicks = (Counter[date](dict(zip(dates, e, strict=True))) for e in counts)
        days = each.days
        days = replace(days, events=days.events - left_events, clicks=days.clicks - left_clicks)
        ordinary.append(each._replace(days=days))
    return ordinary


def _outliers_by_day(
    events: Files, clicks: Clicks, edges: list[datetime], sources: list[str]
) -> list[list[list[int]]]:
    """For each source: the outliers' events, and their clicks, from each edge to the next."""
    histories, source_of = _histories(events, clicks, edges, sources)
    is_outlier, days = find_outliers(histories), histories.times // SECONDS_PER_DAY
    return [
        [
            np.bincount(days[mask & (source_of == source)], minlength=len(edges) - 1).tolist()
            for mask in (is_outlier, is_outlier & histories.clicked)
        ]
        for source in range(len(sources))
    ]


def _histories(
    events: Files, clicks: Clicks, edges: list[datetime], sources: list[str]
) -> tuple[Histories, np.ndarray]:
    """Ids are read as their hashes, which take little memory, and times as whole days from 0."""
    time = pc.field("event_time")
    inside = (time >= edges[0].astimezone(UTC)) & (time < edges[-1].astimezone(UTC))
    parts = [[np.zeros(0, kind)] for kind in ("u8", "u8", "?", "i8", "i4")]
    for rows in map(pa.table, events.dataset().to_batches(COLUMNS, inside)):
        if len(rows):
            parts[0].append(row_hashes(rows, ["user_id"]))
            parts[1].append(row_hashes(rows, ["item_id"]))
            parts[2].append(is_click(rows, clicks).to_numpy())
            parts[3].append(rows["event_time"].cast(pa.int64()).to_numpy() // 1_000_000)
            parts[4].append(pc.index_in(rows["source"], pa.array(sources)).fill_null(0).to_numpy())
    users, items, clicked, times, source_of = map(np.concatenate, parts)
    days = np.searchsorted([each.timestamp() for each in edges], times, side="right") - 1
    times = days * SECONDS_PER_DAY
    order = np.lexsort((times, users))
    users, lengths = np.unique(users, return_counts=True)
    items = pa.array(items).dictionary_encode().indices.to_numpy()
    rows = np.arange(len(users), dtype=np.int32)
    histories = Histories(rows, offsets_of(lengths), items[order], clicked[order], times[order])
    return histories, source_of[order]
