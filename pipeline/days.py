"""The log day by day: all that gates, the sensor and `status` need to know of it, with no Spark."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median
from typing import TYPE_CHECKING

from pipeline.config.schema import Clicks
from pipeline.fingerprints import fingerprint
from pipeline.project import Project
from pipeline.tables.declarations import DAYS, EVENTS
from pipeline.tables.mirror import mirror

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

CONTENT = ("user_id", "item_id", "event_time", "rating", "event_type", "event_order")
MIN_WEEKS = 2


def is_click(clicks: Clicks) -> "Column":
    """An event with no rating is a click, unless its type says otherwise."""
    from pyspark.sql import functions as F

    liked = F.coalesce(F.col("rating") >= clicks.threshold, F.lit(True))
    return liked & ~F.coalesce(F.col("event_type").isin(clicks.types_of("non_click")), F.lit(False))


def to_days(events: "DataFrame", clicks: Clicks) -> "DataFrame":
    from pyspark.sql import functions as F

    # A hash skips nulls, so each column's absence is hashed too. Half of it sums without overflow.
    digest = F.shiftright(F.xxhash64(*CONTENT, *(F.isnull(name) for name in CONTENT)), 32)
    return events.groupBy(F.to_date("event_time").alias("date"), "load").agg(
        F.count("*").alias("events"),
        F.count_if(is_click(clicks)).alias("clicks"),
        F.sum(digest).alias("digest"),
    )


def update_days(project: Project) -> int:
    """Call under the `ingest` lock. Returns the version of `events` that was counted."""
    config, version = project.config, project.store.version(EVENTS)
    settings = config.timezone, config.clicks.model_dump()
    mirror(project, DAYS, version, lambda events: to_days(events, config.clicks), settings)
    return version


@dataclass(frozen=True)
class Days:
    events: Counter[date]
    clicks: Counter[date]
    digests: Counter[date]

    @classmethod
    def of(cls, project: Project) -> "Days":
        days = cls(Counter(), Counter(), Counter())
        for row in project.store.files(DAYS).rows():
            days.events[row["date"]] += row["events"]
            days.clicks[row["date"]] += row["clicks"]
            days.digests[row["date"]] += row["digest"]
        return days

    def up_to(self, last: date) -> list[date]:
        return sorted(day for day in self.events if day <= last)

    def content(self, last: date) -> str:
        """Changes with any event up to the day's end, and with no other."""
        days = self.up_to(last)
        return fingerprint(sum(self.events[d] for d in days), sum(self.digests[d] for d in days))

    def same_weekdays(self, day: date, weeks: int) -> list[date]:
        """The latest earlier days of that weekday that the log reaches."""
        earlier = self.up_to(day - timedelta(days=1))
        if not earlier:
            return []
        newest = day - timedelta(weeks=-((earlier[-1] - day).days // 7))
        candidates = (newest - timedelta(weeks=back) for back in range(weeks))
        return [each for each in candidates if each >= earlier[0]]

    def usual_events(self, day: date, weeks: int) -> float | None:
        """The median of the same weekday; None where the log is too young to tell."""
        counts = [self.events[each] for each in self.same_weekdays(day, weeks)]
        if len(counts) < MIN_WEEKS:
            return None
        return median(counts) if 2 * counts.count(0) < len(counts) else 0
