"""Keep the titles and categories that event lines give their items."""

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from pipeline.histories.labels import LABELS, labels_as_of
from pipeline.project import Project
from pipeline.runs.fingerprints import fingerprint
from pipeline.tables.batches import with_constants
from pipeline.tables.declarations import EVENTS, ITEM_LABELS, ITEMS


def update_labels(project: Project) -> None:
    """Have `item_labels` follow `events`. With no item file, `items` holds the latest."""
    config, tables = project.config, project.tables
    tables.drop_if_unreadable(ITEM_LABELS)
    columns = (getattr(each.columns, name) for each in config.events for name in LABELS)
    is_wanted = any(column is not None for column in columns)
    if not is_wanted and tables.version(ITEM_LABELS) < 0:
        return
    files = tables.files(EVENTS)
    note = {
        "events": is_wanted and fingerprint([path.name for path in files.paths], config.timezone)
    }
    if tables.note(ITEM_LABELS) != note or not tables.is_intact(ITEM_LABELS):
        empty = ITEM_LABELS.schema.empty_table()
        rows = changes_of(files.frame(project.spark)) if is_wanted else empty
        tables.write(ITEM_LABELS, rows, note=note)
    if config.items is None:
        labels = labels_as_of(tables, project.today())
        note = {"rows": fingerprint(labels.to_pydict())}
        if tables.note(ITEMS) != note or not tables.is_intact(ITEMS):
            tables.write(ITEMS, _as_items(labels), note=note)


def changes_of(events: DataFrame) -> DataFrame:
    """Each item's last title and category of each day on which either changes."""
    lasts = (
        F.max(F.when(F.col(name).isNotNull(), F.struct("event_time", name)))[name].alias(name)
        for name in LABELS
    )
    labelled = events.where(F.coalesce(*LABELS).isNotNull())
    days = labelled.groupBy("item_id", F.to_date("event_time").alias("since")).agg(*lasts)
    so_far = Window.partitionBy("item_id").orderBy("since")
    days = days.withColumns({name: F.last(name, ignorenulls=True).over(so_far) for name in LABELS})
    is_same = F.struct(*LABELS).eqNullSafe(F.lag(F.struct(*LABELS)).over(so_far))
    return days.withColumn("is_same", is_same).where("NOT is_same").select(*ITEM_LABELS.columns)


def _as_items(labels: pa.Table) -> pa.Table:
    names = pc.split_pattern_regex(labels["category"], r"\s*\|\s*").fill_null([])
    rows = labels.append_column("categories", names)
    blanks = {
        e.name: pa.scalar(None, e.type) for e in ITEMS.schema if e.name not in rows.column_names
    }
    return with_constants(rows, **blanks | {"available": pa.scalar(True)})
