"""Refuse a load that would lose much of the stored log, before it commits anything."""

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.errors import GateError
from pipeline.ingestion.earlier_exports import Uncovered
from pipeline.ingestion.entries import EPOCH, Entries, Stamp, last_time, named
from pipeline.ingestion.stored import Stored
from pipeline.tables.declarations import EVENTS
from pipeline.tables.files import Files

# A loss of up to so many is an ordinary correction, however small the log.
FEW = {"events": 20, "users": 10}


def refuse_shrinkage(
    stored: Stored, replaced: list[str], kept: Files, uncovered: Uncovered | None
) -> None:
    """Compare the stored events with what is left once `kept` replaces those of some files.

    The end of a file that was cut short counts as lost, as such an export is probably broken.
    """
    if not replaced:
        return
    held, is_replaced = stored.files(EVENTS).dataset(), pc.field("source_file").isin(replaced)
    missing = sum(stored.missing[name] for name in replaced)
    removed = held.count_rows(is_replaced | (uncovered.revisited if uncovered else False)) + missing
    if uncovered:
        is_safe = (pc.field("table") == EVENTS.name) & ~pc.field("is_cut_off")
        removed -= uncovered.rows.dataset().count_rows(is_safe)
    if removed <= min(FEW.values()):
        return
    # Tonight's new file makes up for no lost history.
    newest = max((last_time(e) for e in stored.entries.values() if e["first_time"]), default=EPOCH)
    added = kept.dataset().count_rows(is_replaced | (pc.field("event_time") <= newest))
    before = held.count_rows() + missing
    _refuse(stored, replaced, "events", before, before - removed + added)
    users = kept.frame(spark := stored.project.spark).select("user_id")
    if uncovered:
        users = users.union(uncovered.rows.frame(spark).where("NOT is_cut_off").select("user_id"))
    _refuse_fewer_users(stored, replaced, users)


def _refuse_fewer_users(stored: Stored, replaced: list[str], new: DataFrame) -> None:
    spark, is_replaced = stored.project.spark, F.col("source_file").isin(replaced)
    events = stored.files(EVENTS).frame(spark)
    # The whole log is read only if the replaced files alone lose more than a few.
    if events.where(is_replaced).select("user_id").subtract(new).count() > FEW["users"]:
        before = events.select("user_id").distinct().count()
        after = events.where(~is_replaced).select("user_id").union(new).distinct().count()
        _refuse(stored, replaced, "users", before, after)


def refuse_lost_files(stored: Stored, gone: list[str]) -> None:
    """Refuse a repair that cannot bring back all events, as their files have left the source."""
    if lost := [name for name in gone if stored.missing[name]]:
        count = sum(stored.missing[name] for name in lost)
        raise GateError(
            f"The table events lacks {count:,} events of files that are no longer in the source: "
            f"{named(lost)}. No table was changed.\n"
            "Put the files back and run `nightrec ingest --force`, or restore the table from a "
            "backup. To go on without those events, run `nightrec ingest --force --allow-shrink`.",
            "events lost",
            count,
        )


def refuse_lost_orders(known: Entries, read: Entries, stamps: dict[str, Stamp]) -> None:
    """Refuse where unchanged lines are now rejected, as their orders have left the source."""
    same = (n for n in read if n in known and Stamp.of(known[n]).content == stamps[n].content)
    if lost := [name for name in same if read[name]["rejected"] > known[name]["rejected"]]:
        raise GateError(
            f"More lines of {named(lost)} would be rejected than before. No table was changed.\n"
            "Keep an order in events.orders.path for as long as its lines are in events.path. If "
            "the loss is meant, run `nightrec ingest --allow-shrink`.",
            "orders lost",
            len(lost),
        )


def _refuse(stored: Stored, replaced: list[str], what: str, before: int, after: int) -> None:
    limit = stored.project.config.gates.max_shrink_share
    if before - after > max(FEW[what], limit * before):
        share = 1 - after / before
        raise GateError(
            f"The stored {what} would shrink from {before:,} to {after:,}: by {share:.0%}, and "
            f"gates.max_shrink_share is {limit:g}. No table was changed.\n"
            f"The cause is a change in {named(replaced)}, or in the settings under events, such "
            "as events.where. Mend that and run this again. If it is meant, run `nightrec ingest "
            "--allow-shrink` (in the DAG, set the param allow_shrink).",
            f"{what} lost",
            round(share, 4),
        )
