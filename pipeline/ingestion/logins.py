"""Find the logins among a load's rows: those that name both a visitor and a user."""

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.config.sources import Events
from pipeline.histories.visitors import IS_ANONYMOUS
from pipeline.project import Project
from pipeline.sources.parsing import OF_ERASED_USER
from pipeline.tables.declarations import EVENTS, LOGINS
from pipeline.tables.delta import Tables
from pipeline.tables.erased import Erased, add_erased
from pipeline.tables.files import Files


def first_logins(parsed: DataFrame) -> DataFrame:
    """A row of any type counts, with an item or without."""
    logins = _logins(parsed, of_erased_users=False).where(
        F.col("event_time") > F.timestamp_seconds(F.lit(0))
    )
    pairs = logins.groupBy("source_file", "visitor_id", "user_id")
    return pairs.agg(F.min("event_time").alias("event_time"))


def visitors_of_erased(parsed: DataFrame) -> list[str]:
    visitors = _logins(parsed, of_erased_users=True).select("visitor_id").distinct()
    return [id_ for (id_,) in visitors.collect()]


def erase_new_visitors(project: Project, source: Events, parsed: Files) -> bool:
    """Erase each visitor who now turns out to be an erased user. Returns whether there was one."""
    if source.columns.visitor is None or not (erased := Erased.of(project.tables)):
        return False
    new = [id_ for id_ in visitors_of_erased(parsed.frame(project.spark)) if not erased.has(id_)]
    if new := only_visitors(project.tables, new):
        add_erased(project.tables, new, project.today())
    return bool(new)


def only_visitors(tables: Tables, ids: list[str]) -> list[str]:
    """Without the ids that are also a user's: erasing those would erase that user."""
    if not ids:
        return []
    theirs, users = pc.field("user_id").isin(ids), set[str]()
    for table in (EVENTS, LOGINS):
        rows = tables.files(table).dataset().to_table(["user_id"], theirs & ~IS_ANONYMOUS)
        users.update(rows["user_id"].unique().to_pylist())
    return sorted(set(ids) - users)


def _logins(parsed: DataFrame, of_erased_users: bool) -> DataFrame:
    is_erased = F.col("reason").eqNullSafe(OF_ERASED_USER)
    return parsed.where((F.col("visitor_id") != F.col("user_id")) & (is_erased == of_erased_users))
