"""Item, user and edge files: each replaces its table whenever it changes."""

import logging

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline.config.schema import Snapshot, Source
from pipeline.errors import InputError
from pipeline.fingerprints import fingerprint, rows_fingerprint
from pipeline.project import Project
from pipeline.step1_ingest.layout import group_by_layout
from pipeline.step1_ingest.reading import blaming_settings, is_blank, read_source
from pipeline.step1_ingest.sources import find_files
from pipeline.tables.declarations import SNAPSHOTS, Table

log = logging.getLogger(__name__)

YES, NO = ("true", "t", "yes", "y"), ("false", "f", "no", "n")
# The config's name for each table column.
ROLES = {"item_id": "item", "user_id": "user", "id": "id", "neighbour_id": "neighbour"}


def ingest_snapshots(project: Project, force: bool) -> None:
    store = project.store
    for table in SNAPSHOTS:
        source: Source | None = getattr(project.config, table.name)
        if source is None:
            if store.note(table):
                store.write(table, table.schema.empty_table())
            continue
        files = find_files(project.config, table.name)
        stamp = fingerprint([(file.name, file.stamp(source.model_dump())) for file in files])
        if store.note(table).get("stamp") == stamp and not force:
            continue
        layouts = group_by_layout(files, source, table.name)
        log.info("ingest: reading %s", source.path)
        with blaming_settings(source, table.name):
            text = read_source(project.spark, layouts, source, table.name)
            with store.staged(table, _snapshot(text, source, table)) as staged:
                # Titles and availability are left out: changing them calls for no training.
                learned_from = staged.frame(project.spark).drop("title", "available")
                note = {"stamp": stamp, "content": rows_fingerprint(learned_from)}
                store.commit(staged, note=note)


def _snapshot(text: DataFrame, source: Source, table: Table) -> DataFrame:
    text = text.where("wanted")
    for key in table.key:
        text = text.where(~is_blank(ROLES[key]))
    _refuse_any(text, F.col("malformed") & ~F.col("short"), "has too many fields")
    columns = {key: F.col(ROLES[key]) for key in table.key}
    if isinstance(source, Snapshot):
        features = (f"features_{place}" for place in range(len(source.features)))
        columns["features"] = F.array(*features).cast("array<string>")
    if "title" in table.columns:
        columns["title"] = F.col("title") if "title" in text.columns else F.lit(None).cast("string")
        columns["available"] = _available() if "available" in text.columns else F.lit(True)
        _refuse_any(text, columns["available"].isNull(), "is neither available nor unavailable")
    rows = text.select("source_file", *(column.alias(name) for name, column in columns.items()))
    rest = [name for name in table.columns if name not in table.key]
    # Where an id is listed twice the last file wins, and within a file the greater row.
    last = F.max(F.struct("source_file", *rest)).alias("last")
    return rows.groupBy(*table.key).agg(last).select(*table.key, *(f"last.{name}" for name in rest))


def _available() -> Column:
    """Yes or no in words, or a stock count; a blank is available, anything else null."""
    word = F.lower(F.trim("available"))
    return (
        F.when(is_blank("available") | word.isin(*YES), True)
        .when(word.isin(*NO), False)
        .otherwise(word.try_cast("double") > 0)
    )


def _refuse_any(text: DataFrame, condition: Column, problem: str) -> None:
    for name, raw in text.where(condition).select("source_file", "raw").head(1):
        raise InputError(f"{name}: a row {problem}: {raw[:200]}\nMend the row, or the config.")
