"""A config with its storage, locks and tables, and a Spark session that starts on first use."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config import Config
from pipeline.config.own_models import prepare_own_models
from pipeline.config.sections import is_url
from pipeline.errors import DamageError, InputError
from pipeline.runtime.locks import FileLocks, Locks
from pipeline.runtime.places import Place, Url
from pipeline.runtime.postgres_locks import PostgresLocks
from pipeline.runtime.spark import start_spark
from pipeline.runtime.storage import Storage
from pipeline.tables.declarations import DAYS, Table
from pipeline.tables.delta import Tables

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SMALL_EVENTS = 2_000_000


class Project:
    def __init__(self, config: Config, home: Place | None = None) -> None:
        """With `home`, a trial that leaves the config's own untouched."""
        self.config = config
        prepare_own_models(config)
        place = home or (Url.parse(config.home) if is_url(config.home) else config.home_path)
        self.storage = Storage(place)
        local = home if isinstance(home, Path) else config.home_path / "trial" if home else None
        self.locks: Locks = FileLocks((local or config.home_path) / "locks")
        if config.locks and not home:
            # A shared folder may be mounted at another path on each machine.
            scope = config.name if isinstance(place, Path) else str(place)
            self.locks = PostgresLocks(config.locks, scope)
        self.tables = Tables(self.storage, self.locks, config.retention.replaced_days)

    @cached_property
    def spark(self) -> "SparkSession":
        return start_spark(self.config, self.is_small)

    @cached_property
    def is_small(self) -> bool:
        """Whether the log is known to be small. The first ingest sets it."""
        with suppress(DamageError):
            return 0 < sum(row["events"] for row in self.tables.files(DAYS).rows()) <= SMALL_EVENTS
        return False

    @property
    def started_spark(self) -> "SparkSession | None":
        return vars(self).get("spark")

    def today(self) -> date:
        return datetime.now(self.config.zone).date()

    def yesterday(self) -> date:
        return self.today() - timedelta(days=1)

    def start_of(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.config.zone)

    def end_of(self, day: date) -> datetime:
        """The first instant that is no longer `day`."""
        return self.start_of(day + timedelta(days=1))

    def refuse_future(self, day: date | None) -> None:
        if day and day > self.today():
            raise InputError(
                f"--date {day} is after today ({self.today()}, {self.config.timezone})."
            )

    def latest_day(self) -> date:
        """The latest day before today that has an event."""
        today = self.today()
        days = [row["date"] for row in self.tables.files(DAYS).rows() if row["date"] < today]
        if not days:
            raise InputError(
                f"No event before today ({today}) has been ingested from "
                f"{', '.join(source.label for source in self.config.events)}.\n"
                "Run `nightrec ingest` on files that hold some, or name today with --date."
            )
        return max(days)

    def days_in(self, table: Table) -> list[date]:
        """The nights that a table holds, oldest first."""
        return sorted(map(date.fromisoformat, self.tables.files(table).by_partition()))

    def recorded_days(self) -> list[date]:
        """The nights that have a folder of records, oldest first."""
        return [date.fromisoformat(key[-10:]) for key in self.storage.find("nights/????-??-??")]
