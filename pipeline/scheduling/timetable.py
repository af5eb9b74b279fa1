"""The nightly DAG's timetable. Airflow loads it as a plugin, by an entry point in pyproject.toml.

A backfill's dates reach Airflow as instants: its form sends midnight in the browser's time zone,
and its command line midnight in Airflow's own. Only a timetable sees them; a task does not.
"""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

import pendulum
from airflow.plugins_manager import AirflowPlugin
from airflow.timetables.base import DagRunInfo, TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.utils.types import DagRunType

DAY, QUARTER_HOUR = timedelta(days=1), timedelta(minutes=15)
# Zones a whole day apart share their midnights. Unless it is the project's own, a midnight is
# taken for that of a zone from UTC-10 to UTC+13:45.
EASTMOST_OFFSET = timedelta(hours=13, minutes=45)
CLOCK_CHANGE = timedelta(hours=1, minutes=1)  # and the minute from 23:59 to midnight


def typed_days(start: datetime, end: datetime, zone: tzinfo) -> tuple[date, date] | None:
    """The first and last day of a range of whole days in any time zone. None for other ranges.

    The range starts at a midnight, and ends at the midnight or the 23:59 of its last day.
    """
    start, end = (datetime.fromtimestamp(each.timestamp(), UTC) for each in (start, end))
    days = round((end - start) / DAY)
    if not _is_a_midnight(start) or abs(end - start - days * DAY) > CLOCK_CHANGE:
        return None
    local = start.astimezone(zone)
    first = local.date() if local.time() == time() else (start + EASTMOST_OFFSET).date()
    if _is_a_midnight(end):
        return first, first + days * DAY
    if days and _is_a_midnight(end.replace(second=0, microsecond=0) + timedelta(minutes=1)):
        return first, first + (days - 1) * DAY
    return None


def _is_a_midnight(moment: datetime) -> bool:
    """Whether it may be midnight somewhere. Every zone's offset is a number of quarter hours."""
    return moment.timestamp() % QUARTER_HOUR.total_seconds() == 0


class NightlyTimetable(CronDataIntervalTimetable):
    """A cron timetable that takes the days of a backfill as the project's days."""

    def next_dagrun_info(self, *, restriction: TimeRestriction, **more: Any) -> DagRunInfo | None:
        return super().next_dagrun_info(restriction=self._in_own_zone(restriction), **more)

    def generate_run_id(self, *, run_type: DagRunType, **run: Any) -> str:
        """Name the night that the run builds, where Airflow would name the day after it."""
        interval, zone = run.get("data_interval"), self._timezone
        if interval is None or run_type not in (DagRunType.SCHEDULED, DagRunType.BACKFILL_JOB):
            return super().generate_run_id(run_type=run_type, **run)
        start, end = interval.start.astimezone(zone), interval.end.astimezone(zone)
        night = end.date() - DAY if run_type == DagRunType.SCHEDULED else start.date()
        # A schedule may fire twice a day, and an hour may come twice as the clocks go back.
        again = f"_at_{start:%H%M%z}" if end - start < DAY - CLOCK_CHANGE else ""
        return run_type.generate_run_id(suffix=f"night_of_{night}{again}")

    def _in_own_zone(self, restriction: TimeRestriction) -> TimeRestriction:
        start, end = restriction.earliest, restriction.latest
        if start is None or end is None:  # the scheduler's range has no end
            return restriction
        names_runs = all(self._align_to_next(each) == each for each in (start, end))
        if names_runs or (days := typed_days(start, end, self._timezone)) is None:
            return restriction
        first, last = (pendulum.datetime(d.year, d.month, d.day, tz=self._timezone) for d in days)
        return TimeRestriction(first, last.end_of("day"), restriction.catchup)


class ByHandTimetable(NightlyTimetable):
    """It starts no run by itself. Unlike a DAG with no schedule, it allows backfills."""

    def next_dagrun_info(self, *, restriction: TimeRestriction, **more: Any) -> DagRunInfo | None:
        if restriction.latest is None:
            return None
        return super().next_dagrun_info(restriction=restriction, **more)


class Plugin(AirflowPlugin):
    name = "nightrec"
    timetables = [NightlyTimetable, ByHandTimetable]  # noqa: RUF012
