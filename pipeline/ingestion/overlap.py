"""Tell files that overlap from those that only share days or an instant.

Where times are dates, or one file ends at the instant at which the next begins, a row that is in
both may be a true repeat. It is a copy if the files agree on many of their rows of those times.
"""

from datetime import UTC, time

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.config import Config
from pipeline.ingestion.entries import Entries, Entry, last_time
from pipeline.ingestion.identity import LIKENESS, Pairs

OVERLAP = 1 / 3  # files overlap if they share more of the smaller one's rows


def doubtful_files(config: Config, entries: Entries, repeating: list[str]) -> list[str]:
    """Those of the `repeating` files whose copies may be true repeats."""
    spans = [(e["first_time"], last_time(e)) for e in entries.values() if e["first_time"]]
    meetings = {first for first, _ in spans} & {last for _, last in spans}
    return [
        name
        for name in repeating
        if has_only_dates(config, entry := entries[name])
        or any(entry["first_time"] <= each <= last_time(entry) for each in meetings)
    ]


def separate_files(config: Config, entries: Entries, new: DataFrame, events: DataFrame) -> Pairs:
    """The pairs of a file in `new` and another in `events` that do not overlap."""
    separate, overlapping = set[frozenset[str]](), set[frozenset[str]]()
    for name, other, smaller, shared in _agreement(new, events).collect():
        pair = entries[name], entries[other]
        if not entries[other]["first_time"]:  # a load was killed before it counted these rows
            continue
        only_meet = max(e["first_time"] for e in pair) == min(map(last_time, pair))
        if only_meet or all(has_only_dates(config, each) for each in pair):
            is_separate = shared <= OVERLAP * smaller
            (separate if is_separate else overlapping).add(frozenset((name, other)))
    return frozenset(separate - overlapping)


def _agreement(new: DataFrame, events: DataFrame) -> DataFrame:
    """For each pair of files, at the times that both have: the smaller's rows, and those shared."""
    own, others = (
        rows.select(F.col("source_file").alias(name), *LIKENESS).distinct()
        for rows, name in ((new, "own"), (events, "other"))
    )
    own_sizes, other_sizes = (
        rows.groupBy(name, "event_time").agg(F.count("*").alias(f"{name}_rows"))
        for rows, name in ((own, "own"), (others, "other"))
    )
    pair = ["own", "other"]
    smaller = own_sizes.join(other_sizes, "event_time", "inner").groupBy(pair)
    shared = own.join(others, LIKENESS, "inner").groupBy(pair).count()
    return (
        smaller.agg(F.sum(F.least("own_rows", "other_rows")).alias("smaller"))
        .where(F.col("own") != F.col("other"))
        .join(shared, pair, "left")
        .select(*pair, "smaller", F.coalesce("count", F.lit(0)).alias("shared"))
    )


def has_only_dates(config: Config, entry: Entry) -> bool:
    """Whether nothing but the day tells a user's two purchases of an item apart."""
    ends = entry["first_time"], last_time(entry)
    return config.source_called(entry["source"]).columns.basket is None and any(
        all(each.astimezone(zone).time() == time() for each in ends) for zone in (config.zone, UTC)
    )
