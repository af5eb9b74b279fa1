"""A config with its tables and, once something asks for it, its Spark session."""

from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from pipeline.config import Config
from pipeline.errors import InputError
from pipeline.spark import start_spark
from pipeline.tables.declarations import EVENTS, LIVE
from pipeline.tables.store import Store

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Project:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.store = Store(config.home_path)

    @cached_property
    def spark(self) -> "SparkSession":
        return start_spark(self.config)

    def today(self) -> date:
        return datetime.now(self.config.zone).date()

    def start_of(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.config.zone)

    def end_of(self, day: date) -> datetime:
        """The first instant that is no longer `day`."""
        return self.start_of(day + timedelta(days=1))

    def live_date(self) -> date | None:
        recorded = self.store.note(LIVE).get("date")
        return date.fromisoformat(recorded) if recorded else None

    def refuse_future(self, day: date | None) -> None:
        if day and day > self.today():
            raise InputError(
                f"--date {day} is after today ({self.today()}, {self.config.timezone})."
            )

    def latest_day(self) -> date:
        """The latest day before today that has an event."""
        before_today = pc.field("event_time") < self.start_of(self.today())
        batches = self.store.files(EVENTS).dataset().to_batches(["event_time"], before_today)
        latest: datetime | None = max(
            (pc.max(batch[0]).as_py() for batch in batches if len(batch)), default=None
        )
        if latest is None:
            raise InputError(
                f"No event before today ({self.today()}) has been ingested from "
                f"{self.config.events.path}.\n"
                "Run `nightrec ingest` on files that hold some, or name today with --date."
            )
        return latest.astimezone(self.config.zone).date()
