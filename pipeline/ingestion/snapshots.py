"""Load item, user and edge files. Each replaces its table whenever it changes."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline.config.sources import Snapshot, Source
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.runs.fingerprints import fingerprint, rows_fingerprint
from pipeline.sources.database import files_of
from pipeline.sources.formats.frames import is_blank, keys_of
from pipeline.sources.formats.schema import folded, spellings_in
from pipeline.sources.numbers import as_number
from pipeline.sources.reading import blaming_settings, read_source
from pipeline.sources.reshaping import FOOTER
from pipeline.sources.source_file import SourceFile
from pipeline.tables.declarations import ITEMS, SNAPSHOTS, USERS, Table
from pipeline.tables.erased import Erased
from pipeline.tables.files import Files

log = logging.getLogger(__name__)

# As catalogues write them, without case, spaces, marks or schema.org's address.
YES = [
    "true",
    "t",
    "yes",
    "y",
    "wahr",
    "ja",
    "vrai",
    "oui",
    "si",
    "available",
    "instock",
    "lowstock",
    "limitedavailability",
    "onlineonly",
    "backorder",
    "onbackorder",
    "backordered",
    "preorder",
    "presale",
    "availablefororder",
    "madetoorder",
    "active",
    "enabled",
    "published",
    "publish",
    "auflager",
    "lieferbar",
    "verfügbar",
    "disponible",
    "enstock",
]
NO = [
    "false",
    "f",
    "no",
    "n",
    "falsch",
    "nein",
    "faux",
    "non",
    "unavailable",
    "notavailable",
    "outofstock",
    "notinstock",
    "soldout",
    "discontinued",
    "instoreonly",
    "inactive",
    "disabled",
    "draft",
    "archived",
    "deleted",
    "unpublished",
    "private",
    "ausverkauft",
    "nichtauflager",
    "nichtlieferbar",
    "nichtverfügbar",
    "agotado",
    "épuisé",
    "rupturedestock",
]
AROUND_WORD = r"^https?://schema.org/|[\s_?!.-]"
AROUND_COUNT = r"(?i)^\s*(>=?|only)|(\+|in stock|left|available|pcs|units?)\s*$"
# The config's name for each table column.
ROLES = {"item_id": "item", "user_id": "user", "id": "id", "neighbour_id": "neighbour"}
READ_NIGHTLY = ("available", "categories", "attributes", "markets", "market")
QUOTED = r"""(?:(?<=[\[,])\s*["'])(.*?)(?:["']\s*(?=[\],]))"""


@contextmanager
def changed_snapshots(project: Project, force: bool, scratch: Path) -> Iterator[None]:
    """Stage the snapshots that have changed, and commit them once the block has ended well."""
    tables, changed = project.tables, list[tuple[Files, dict[str, Any]]]()
    with ExitStack() as stack:
        for table in (each for each in SNAPSHOTS if each.name not in tables.borrowed):
            source: Source | None = getattr(project.config, table.name)
            # The file holds all of a snapshot, so a damaged one is simply read again.
            tables.drop_if_unreadable(table)
            if source is None:
                if "stamp" in tables.note(table):
                    empty = table.schema.empty_table()
                    changed.append((stack.enter_context(tables.staged(table, empty)), {}))
                continue
            files = files_of(project, source, table.name, scratch)
            named = project.config.markets, _conditions(project) if table is USERS else []
            stamp = fingerprint([(file.name, file.stamp(source)) for file in files], named)
            if tables.note(table).get("stamp") == stamp and tables.is_intact(table) and not force:
                continue
            log.info("ingest: reading %s", source.label)
            with blaming_settings(source, table.name):
                rows = read_snapshot(project, files, table, scratch)
                erased = Erased.of(tables)
                for column in table.user_columns if erased else ():
                    rows = rows.where(~erased.matches(column))
                staged = stack.enter_context(tables.staged(table, rows))
            _refuse_emptied(project, staged, source)
            # `content` leaves out what is read anew each night: changing it calls for no training.
            rows = staged.frame(project.spark)
            digests = {"rows": rows, "content": rows.drop(*READ_NIGHTLY)}
            note = {key: rows_fingerprint(each) for key, each in digests.items()}
            changed.append((staged, note | {"stamp": stamp}))
        yield
        for staged, note in changed:
            tables.commit(staged, note=note)


def _refuse_emptied(project: Project, staged: Files, source: Source) -> None:
    """Refuse a file that has become empty: it would make every pulled item available again."""
    is_empty = not staged.dataset().count_rows()
    if is_empty and project.tables.files(staged.table).paths:
        raise InputError(
            f"{source.label}: it has no rows, and last time it had some.\n"
            f"Export it again, or take {staged.table.name} out of the config."
        )


def _conditions(project: Project) -> list[str]:
    return [each.users for each in project.config.every_list.values() if each.users]


def read_snapshot(
    project: Project, files: list[SourceFile], table: Table, scratch: Path, *conditions: str
) -> DataFrame:
    """The rows that a snapshot's files give its table.

    Of a user's columns, only those that the lists' or the given conditions name are kept.
    """
    source: Source = getattr(project.config, table.name)
    text = read_source(project, files, source, table.name, scratch)
    _refuse_any(text, F.col("malformed") & ~F.col("short"), "has too many fields, or is no JSON")
    if table is not ITEMS:  # an item that the filter drops stays, as unavailable
        text = text.where(F.col("where"))
    for key in table.key:
        text = text.where(~is_blank(ROLES[key]))
    columns = {key: F.col(ROLES[key]) for key in table.key}
    if isinstance(source, Snapshot):
        features = (_cell(f"features_{n}", source) for n in range(len(source.features)))
        columns["features"] = F.array(*features).cast("array<string>")
    if isinstance(source, Snapshot) and "title" in table.columns:
        absent = {"title", "available", "category", "description", "parent"} - set(text.columns)
        text = text.withColumns(dict.fromkeys(absent, F.lit(None).cast("string")))
        if "title" not in absent:
            text = text.where(~(F.col("item").rlike(FOOTER) & is_blank("title")))
        names = F.split(F.trim(F.coalesce(_cell("category", source), F.lit(""))), r"\s*\|\s*")
        columns["categories"] = F.array_remove(F.array_distinct(names), "")
        columns["title"], columns["available"] = F.col("title"), F.col("where") & _available()
        columns["description"], columns["attributes"] = F.col("description"), F.col("attributes")
        columns["parent_id"] = F.when(
            ~is_blank("parent") & ~F.col("parent").isin("0", "-1"), F.col("parent")
        )
        if "available" not in absent:
            is_unclear = F.col("where") & _available().isNull()
            _refuse_any(text, is_unclear, "is neither available nor unavailable")
    if table is USERS:
        columns["attributes"] = _only(F.col("attributes"), [*_conditions(project), *conditions])
        columns["market"] = F.nullif(F.trim(_markets(project, text, table)), F.lit(""))
    if table is ITEMS:
        names = F.split(F.trim(_markets(project, text, table)), r"\s*\|\s*")
        columns["markets"] = F.array_remove(F.array_distinct(names), "")
    rows = text.select(
        "where", "source_file", *(column.alias(name) for name, column in columns.items())
    )
    rest = [name for name in table.columns if name not in table.key]
    # Where an id is listed twice a row that passes the filter wins, then the last file's, and then
    # the greater.
    last = F.max(F.struct("where", "source_file", *rest)).alias("last")
    return rows.groupBy(*table.key).agg(last).select(*table.key, *(f"last.{name}" for name in rest))


def _named(attributes: Column, names: list[str]) -> Column:
    """Of a row as JSON, the map of the columns with these names, whatever their case and spaces."""
    return F.map_filter(
        keys_of(attributes),
        lambda key, _: F.lower(F.regexp_replace(key, r"[\s_-]+", "")).isin([*map(folded, names)]),
    )


def _only(attributes: Column, expressions: list[str]) -> Column:
    words = [word for each in expressions for word in (each, *spellings_in(each))]
    return F.to_json(_named(attributes, words)) if words else F.lit(None).cast("string")


def _markets(project: Project, text: DataFrame, table: Table) -> Column:
    if (markets := project.config.markets) is None:
        return F.lit(None).cast("string")
    name = getattr(markets, table.name)
    cells = F.map_values(_named(F.col("attributes"), [name]))
    for file, row in text.where(F.size(cells) != 1).select("source_file", "attributes").head(1):
        raise InputError(
            f'{file}: no column "{name}" (found: {", ".join(json.loads(row))[:500]}).\n'
            f"Set markets.{table.name} in the config."
        )
    return _listed(F.get(cells, 0), "|")


def _cell(name: str, source: Snapshot) -> Column:
    return _listed(F.col(name), source.list_separator)


def _listed(cell: Column, separator: str) -> Column:
    """Join the values of a cell that holds a list by `|`."""
    return F.when(
        cell.rlike(r"^\[.*\]$"), F.array_join(F.regexp_extract_all(cell, F.lit(QUOTED)), "|")
    ).otherwise(F.replace(cell, F.lit(separator), F.lit("|")))


def _available() -> Column:
    """Parse yes, no or a stock count. A blank is available, and anything else is null."""
    word = F.regexp_replace(F.lower("available"), AROUND_WORD, "")
    return (
        F.when(is_blank("available") | word.isin(*YES), True)
        .when(word.isin(*NO), False)
        .otherwise(
            as_number(F.regexp_replace("available", AROUND_COUNT, "")).try_cast("double") > 0
        )
    )


def _refuse_any(text: DataFrame, condition: Column, problem: str) -> None:
    for name, raw in text.where(condition).select("source_file", "raw").head(1):
        raise InputError(f"{name}: a row {problem}: {raw[:200]}\nMend the row, or the config.")
