"""The clicks up to a day's end, each once and under the user whom it belongs to by then."""

from datetime import UTC, date, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.histories.clicks import update_clicks
from pipeline.histories.double_reports import without_double_reports, without_guest_reports
from pipeline.histories.visitors import IS_ANONYMOUS, linked, without_idle_visitors
from pipeline.project import Project
from pipeline.tables.batches import Batches, regroup, with_constants
from pipeline.tables.declarations import CLICKS, EVENTS, LOGINS
from pipeline.tables.equality import row_hashes

Versions = dict[str, int]  # of `clicks`, and of `logins` if there are any


def newest_versions(project: Project) -> Versions:
    """Call this under the `ingest` lock."""
    tables = project.tables
    clicks = update_clicks(project, tables.version(EVENTS))
    return {CLICKS.name: clicks, LOGINS.name: tables.version(LOGINS)}


def settled_clicks(
    project: Project, versions: Versions, day: date, visitor_days: int, until: date | None = None
) -> Batches:
    """Each batch holds all the events of its users. Visitors who are idle longer are left out.

    With `until` the events go on to that day, while logins and idleness stay those of `day`.
    """
    config, spark, tables = project.config, project.spark, project.tables
    since, end, last = (
        project.end_of(each).astimezone(UTC)
        for each in (day - timedelta(visitor_days), day, until or day)
    )
    so_far = pc.field("event_time") < last
    clicks = tables.files(CLICKS, versions[CLICKS.name])
    logins = tables.files(LOGINS, versions.get(LOGINS.name, -1))
    columns = [name for name in CLICKS.columns if name != "load"]
    if len(config.events) == 1:  # these only tell double reports, and would cost a shuffle
        columns = [name for name in columns if name not in ("source", "event_type")]
    if logins.paths:
        known, anonymous = (
            clicks.batches(spark, columns, so_far & e) for e in (~IS_ANONYMOUS, IS_ANONYMOUS)
        )
        pairs = logins.batches(spark, ["visitor_id", "user_id"], pc.field("event_time") < end)
        rows = known.union(linked(anonymous, pairs.map(partial(_widened, columns=columns))))
    else:
        rows = clicks.batches(spark, columns, so_far)
    tracks_orders = any(None not in (e.columns.visitor, e.columns.basket) for e in config.events)
    if tracks_orders and len(config.events) > 1:
        by_line = regroup(rows, partial(row_hashes, columns=["basket_id", "item_id"]))
        rows = by_line.map(without_guest_reports)
    rows = regroup(rows, partial(row_hashes, columns=["user_id"]))
    rows = rows.map(partial(without_idle_visitors, since=since, end=end))
    if len(config.events) == 1:
        return rows
    names = [each.name for each in config.events]
    return rows.map(partial(without_double_reports, sources=names, zone=config.zone))


def _widened(logins: pa.Table, columns: list[str]) -> pa.Table:
    absent = (name for name in columns if name not in logins.column_names)
    blanks = {name: pa.scalar(None, CLICKS.columns[name]) for name in absent}
    return with_constants(logins, **blanks).select(columns)
