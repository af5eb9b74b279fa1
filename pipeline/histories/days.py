"""Daily counts of events and clicks, which gates, the sensor and `status` read without Spark."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta, tzinfo
from functools import partial
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config import Config
from pipeline.config.schema import Clicks
from pipeline.config.sources import Events
from pipeline.histories.clicks import is_click
from pipeline.histories.incremental import View, update_view
from pipeline.project import Project
from pipeline.runs.fingerprints import fingerprint
from pipeline.tables.declarations import DAYS, EVENT_VALUES, EVENTS, LOGINS
from pipeline.tables.equality import row_hashes
from pipeline.tables.files import Files

VERSION = 2  # raise it when the same events would give other rows of `days`
MIN_WEEKS = 2
# Hashed only where the last column is filled, so that a log without it keeps its digests.
OPTIONAL = (
    *(("user_id", name) for name in ("basket_id", "visitor_id")),
    *(("user_id", "item_id", name) for name in ("quantity", "value", "title", "category")),
)
SUMMED = ("events", "clicks", "digest")


def to_days(events: pa.Table, clicks: Clicks, zone: tzinfo) -> pa.Table:
    if not len(events):
        return DAYS.schema.empty_table()
    hashes = row_hashes(events, EVENT_VALUES)
    for columns in OPTIONAL:
        is_filled = events[columns[-1]].is_valid().to_numpy()
        hashes[is_filled] ^= row_hashes(events.select(columns).filter(is_filled), columns)
    each_event = {
        "date": _local_dates(events["event_time"], zone),
        "load": events["load"],
        "source": events["source"],
        "events": np.ones(len(events), np.int64),
        "clicks": is_click(events, clicks),
        # Half of a hash sums without overflow.
        "digest": hashes.view(np.int64) >> 32,
    }
    return _summed(pa.table(each_event))


def _local_dates(instants: pa.ChunkedArray, zone: tzinfo) -> np.ndarray:
    """Find each instant's local date by Python's time zones, which also say where a night ends."""
    first, last = (each.as_py().date() for each in pc.min_max(instants).values())
    days = np.arange(first - timedelta(1), last + timedelta(2), dtype="datetime64[D]")
    starts = [int(datetime.combine(day, time(), zone).timestamp()) * 10**6 for day in days.tolist()]
    return days[np.searchsorted(starts, instants.cast(pa.int64()).to_numpy(), "right") - 1]


def _summed(days: pa.Table) -> pa.Table:
    sums = days.group_by(DAYS.key, use_threads=False).aggregate([(name, "sum") for name in SUMMED])
    named = sums.rename_columns({f"{name}_sum": name for name in SUMMED})
    return named.select(DAYS.schema.names).cast(DAYS.schema)


def days_view(config: Config) -> View:
    count = partial(to_days, clicks=config.clicks, zone=config.zone)
    return View(DAYS, count, (VERSION, config.timezone, config.clicks), _summed)


def update_days(project: Project) -> int:
    """Update `days`, under the `ingest` lock. Returns the version of `events` that was counted."""
    version = project.tables.version(EVENTS)
    update_view(project, days_view(project.config), version)
    logins = project.tables.files(LOGINS)
    if logins.paths and "digests" not in project.tables.note(LOGINS):  # a load leaves none
        note = {"digests": _login_digests(project, logins)}
        project.tables.commit(replace(logins, paths=[]), note=note, mode="append")
    return version


def _login_digests(project: Project, logins: Files) -> dict[str, int]:
    """By day, a digest of the users and visitors that are first seen together on it."""
    from pyspark.sql import functions as F

    pair = "visitor_id", "user_id"
    firsts = logins.frame(project.spark).groupBy(*pair).agg(F.min("event_time").alias("time"))
    days = firsts.groupBy(F.to_date("time")).agg(F.sum(F.hash(*pair).cast("long")))
    return {str(day): digest for day, digest in days.collect()}


@dataclass(frozen=True)
class Days:
    events: Counter[date]
    clicks: Counter[date]
    digests: Counter[date]

    @classmethod
    def of(cls, project: Project, source: Events | None = None) -> "Days":
        """Of all sources, or of one."""
        days = cls(Counter(), Counter(), Counter())
        for day, digest in project.tables.note(LOGINS).get("digests", {}).items():
            days.digests[date.fromisoformat(day)] += digest
        for row in project.tables.files(DAYS).rows():
            if source and project.config.source_called(row["source"]) is not source:
                continue
            days.events[row["date"]] += row["events"]
            days.clicks[row["date"]] += row["clicks"]
            days.digests[row["date"]] += row["digest"]
        return days

    def up_to(self, last: date) -> list[date]:
        return sorted(day for day in self.events if day <= last)

    def events_after(self, day: date) -> int:
        return sum(count for each, count in self.events.items() if each > day)

    def content(self, last: date) -> str:
        """A digest of the events and logins up to the day's end. Later ones do not change it."""
        digest = sum(each for day, each in self.digests.items() if day <= last)
        return fingerprint(sum(self.events[day] for day in self.up_to(last)), digest)

    def same_weekdays(self, day: date, weeks: int) -> list[date]:
        """The latest earlier days of that weekday that the log reaches."""
        earlier = self.up_to(day - timedelta(days=1))
        if not earlier:
            return []
        newest = day - timedelta(weeks=-((earlier[-1] - day).days // 7))
        candidates = (newest - timedelta(weeks=back) for back in range(weeks))
        return [each for each in candidates if each >= earlier[0]]

    def usual_events(self, day: date, weeks: int) -> float | None:
        """The median number of events on the same weekday; None if the log is too short to tell."""
        counts = [self.events[each] for each in self.same_weekdays(day, weeks)]
        if len(counts) < MIN_WEEKS:
            return None
        return median(counts) if 2 * counts.count(0) < len(counts) else 0
