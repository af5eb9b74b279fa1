"""Follow files that have moved: an event of a file that has gone passes to a file that has it.

So no name or likeness of files is judged, and an event that no file repeats is never lost.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.ingestion.changes import Reading
from pipeline.ingestion.earlier_exports import not_repeated, stored_rows
from pipeline.ingestion.entries import Stamp, last_time
from pipeline.ingestion.identity import LIKENESS
from pipeline.ingestion.overlap import has_only_dates
from pipeline.ingestion.stored import Stored


def copied_files(stored: Stored, gone: list[str], present: dict[str, Stamp]) -> list[str]:
    """The files that have gone, and whose very bytes a file of the source has or had."""
    had = (Stamp.of(stored.known.get(name)) for name in present)
    contents = {each.content for each in (*present.values(), *had)} - {""}
    return [name for name in gone if Stamp.of(stored.known[name]).content in contents]


def left_behind(
    stored: Stored, gone: list[str], reading: Reading
) -> tuple[DataFrame, list[str]] | None:
    """Of the gone files that share events with those just read: their other rows, and names."""
    config, known = stored.project.config, stored.known
    # Where equal rows may be true repeats or versions, the rules for copies decide.
    spans = [entry["span"] for entry in reading.entries.values() if entry["span"]]
    if not spans or reading.source.columns.version is not None:
        return None
    first, last = min(spans)[0], max(end for _, end in spans)
    near = [
        name
        for name in gone
        if known[name]["first_time"]
        and known[name]["first_time"] < last
        and last_time(known[name]) > first
        and not has_only_dates(config, known[name])
    ]
    if not near:
        return None
    values = F.to_json(F.struct(*LIKENESS, "event_type", "basket_id"), {"timeZone": "UTC"})
    identity = {"identity": F.coalesce("event_id", values)}
    old = stored_rows(stored, near, {}).withColumns(identity)
    new = reading.parsed.frame(stored.project.spark).withColumns(identity)
    sharing = old.join(new, "identity", "left_semi").select("source_file").distinct()
    if not (names := sorted(name for (name,) in sharing.collect())):
        return None
    rows = not_repeated(old.where(F.col("source_file").isin(names)), new, ["identity"])
    return rows.withColumn("is_cut_off", F.lit(False)), names
