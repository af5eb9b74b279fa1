"""Mend the stored events.

Earlier releases took `NULL` and the like for a user or a basket, and an order in another file for
a copy. Reading the files again would mend neither in the rows of files that have left the source.
"""

import logging
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.ingestion.copies import take_out
from pipeline.ingestion.entries import Entry
from pipeline.ingestion.load import Load, count_by
from pipeline.ingestion.stored import Stored
from pipeline.project import Project
from pipeline.sources.missing_ids import no_id_words
from pipeline.tables.declarations import COPIES, EVENTS, TEXT

log = logging.getLogger(__name__)

RECOUNTED = "recounted"  # in the note of `source_files`, so that a kill counts no row twice
STATUSES = (COPIES, "duplicates"), (EVENTS, "kept")


def migrate(project: Project) -> bool:
    stored = Stored(project, repair=True)
    if not stored.is_whole:
        log.warning("the events are damaged, and will be migrated after `nightrec ingest --force`")
        return False
    if not stored.entries:
        return True
    words = pa.array(no_id_words(project.config.events[0]), TEXT)
    is_anonymous, lacks_basket = (
        pc.utf8_trim(pc.field(name), " ").isin(words) for name in ("user_id", "basket_id")
    )
    if RECOUNTED not in stored.note:
        _recount(stored, is_anonymous)
    for table, _ in STATUSES:
        if (files := stored.files(table)).dataset().count_rows(is_anonymous | lacks_basket):
            spark = project.spark
            loads = list(count_by(spark, "load", files, is_anonymous | lacks_basket))
            rows = files.batches(spark, table.columns, pc.field("load").isin(loads) & ~is_anonymous)
            project.tables.write(table, rows.map(partial(_without_baskets, words=words)), loads)
    stored = Stored(project)
    if stored.files(COPIES).dataset().count_rows(pc.field("basket_id").is_valid()):
        with project.storage.scratch() as scratch:
            take_out(Load(stored, [], scratch))  # it replaces no file, but compares the copies anew
    return True


def _recount(stored: Stored, is_anonymous: pc.Expression) -> None:
    """Count the rows of nobody as anonymous in `source_files`."""
    entries = {name: _without_future(stored.project, e) for name, e in stored.entries.items()}
    for table, status in STATUSES:
        if not (files := stored.files(table)).dataset().count_rows(is_anonymous):
            continue
        for name, count in count_by(
            stored.project.spark, "source_file", files, is_anonymous
        ).items():
            entry = entries[name]
            moved = min(count, entry[status])  # a copy that has taken over is in both tables
            entry |= {status: entry[status] - moved, "anonymous": entry["anonymous"] + moved}
    stored.save(entries, stored.note | {RECOUNTED: True})


def _without_future(project: Project, entry: Entry) -> Entry:
    """Format 1 let an event from the future be a file's last."""
    is_future = entry["last_time"] and entry["last_time"] >= project.end_of(project.today())
    return entry | {"last_time": None if is_future else entry["last_time"]}


def _without_baskets(rows: pa.Table, words: pa.Array) -> pa.Table:
    baskets = rows["basket_id"]
    real = pc.if_else(pc.is_in(pc.utf8_trim(baskets, " "), words), None, baskets)
    return rows.set_column(rows.column_names.index("basket_id"), "basket_id", real)
