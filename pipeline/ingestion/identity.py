"""Find copies of events: by their id, else by their values, basket and occurrence in their file."""

from collections import Counter
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.tables.batches import with_constants
from pipeline.tables.declarations import EVENT_VALUES, WITHDRAWN
from pipeline.tables.equality import places_among_equals, row_hashes

# The values of a row's `origin`.
IN_EVENTS, IN_COPIES, JUST_READ = (pa.scalar(number, pa.int8()) for number in range(3))
SECOND_BITS, ROWS_PER_SAMPLE = 34, 1000
# What an event keeps when its rating is corrected, or an export numbers it anew.
LIKENESS = ["user_id", "item_id", "event_time"]
Pairs = frozenset[frozenset[str]]  # of files


def identity_columns(by_id: bool) -> tuple[str, ...]:
    """What must be read of a stored event to tell its copies."""
    return ("event_id",) if by_id else (*EVENT_VALUES, "occurrence", "basket_id", "source_file")


def with_blocking_key(rows: pa.Table, by_id: bool) -> pa.Table:
    """Add a key that is equal for an event and its copies, and rarely for other events."""
    if by_id:
        keys = row_hashes(rows, ["event_id"])
    else:
        keys = _led_by_time(rows, row_hashes(rows, EVENT_VALUES))
    return rows.append_column("blocking_key", pa.array(keys))


def sample_keys(rows: pa.Table) -> np.ndarray:
    """Draw keys that are spread like those of events without ids, from `event_time` alone."""
    rng = np.random.default_rng(0)
    drawn = rows.take(rng.choice(len(rows), -(-len(rows) // ROWS_PER_SAMPLE)))
    return _led_by_time(drawn, rng.integers(0, 2**64, len(drawn), np.uint64))


def _led_by_time(rows: pa.Table, hashes: np.ndarray) -> np.ndarray:
    """Put the time before each hash: key ranges are then time ranges, yet can split an instant."""
    seconds = rows["event_time"].cast(pa.int64()).to_numpy() // 10**6 + 2**32  # none below 0
    return seconds.astype(np.uint64) << (64 - SECOND_BITS) | hashes >> SECOND_BITS


def mark_copies(rows: pa.Table, by_id: bool, separate: Pairs) -> pa.Table:
    """Number the new rows' occurrences, and flag as `copy` each row that repeats another.

    `rows` must hold every row of its blocking keys. Rows that stay where they are are left out;
    a stored event that has a later version becomes a copy.
    The `separate` files do not overlap, so neither holds a copy of the other's row.
    """
    keys = rows["blocking_key"].to_numpy()
    in_order = np.sort(keys)
    shared = pa.array(in_order[1:][in_order[1:] == in_order[:-1]])
    is_shared = pc.is_in(rows["blocking_key"], shared)
    unique = rows.filter(pc.invert(is_shared)) if len(shared) else rows
    compared = _compared(rows.filter(is_shared), by_id)
    if not by_id:
        compared = _matched_one_by_one(compared, separate)
    marked = pa.concat_tables([with_constants(unique, copy=pa.scalar(False)), compared])
    is_copy = pc.or_(marked["copy"], pc.equal(marked["event_type"], WITHDRAWN).fill_null(False))
    takes_over = pc.and_not(pc.equal(marked["origin"], IN_COPIES), is_copy)
    gives_way = pc.and_(pc.equal(marked["origin"], IN_EVENTS), is_copy)
    moves = pc.or_(takes_over, pc.and_(gives_way, marked["version"].is_valid()))
    is_new = pc.or_(pc.equal(marked["origin"], JUST_READ), moves)
    marked = marked.drop_columns(["blocking_key", "origin", "copy"]).append_column("copy", is_copy)
    return marked if pc.all(is_new).as_py() else marked.filter(is_new)


def _compared(rows: pa.Table, by_id: bool) -> pa.Table:
    """Flag copies. The original is the last version, else the stored one, else the first file's."""
    if not by_id:
        in_one_file = (*EVENT_VALUES, "source_file", "origin")
        rows = _sorted(rows, (*in_one_file, "basket_id", "quantity"))
        numbers = pa.array(places_among_equals(rows, in_one_file) + 1, pa.int32())
        occurrence = pc.if_else(pc.equal(rows["origin"], JUST_READ), numbers, rows["occurrence"])
        rows = rows.set_column(rows.column_names.index("occurrence"), "occurrence", occurrence)
    identity = ("event_id",) if by_id else (*EVENT_VALUES, "occurrence")
    ranks = {
        "older": pc.negate(rows["version"]),
        "standing": pc.not_equal(rows["event_type"], WITHDRAWN).fill_null(True),
        "arriving": pc.not_equal(rows["origin"], IN_EVENTS),
    }
    for name, column in ranks.items():
        rows = rows.append_column(name, column)
    rows = _sorted(rows, (*identity, *ranks, "source_file", *EVENT_VALUES, "basket_id"))
    is_copy = places_among_equals(rows, identity) > 0
    return rows.drop_columns(list(ranks)).append_column("copy", pa.array(is_copy))


def _matched_one_by_one(rows: pa.Table, separate: Pairs) -> pa.Table:
    """Flag anew the few groups of equal rows whose occurrences do not tell their copies."""
    groups = np.cumsum(places_among_equals(rows, EVENT_VALUES) == 0)
    files = rows["source_file"]
    is_apart = pc.is_in(files, pa.array({name for pair in separate for name in pair}, pa.string()))
    facts = {
        "group": groups,
        "file": files,
        "basket": rows["basket_id"].fill_null(""),
        "apart": pc.if_else(is_apart, files, None),
        "repeat": pc.and_(pc.equal(rows["origin"], IN_EVENTS), rows["copy"]),
    }
    counts = [(name, "count_distinct") for name in ("file", "basket", "apart")]
    summary = pa.table(facts).group_by("group", False).aggregate([*counts, ("repeat", "any")])
    several = {name: pc.field(f"{name}_count_distinct") > 1 for name, _ in counts}
    is_unclear = several["file"] & (several["basket"] | several["apart"] | pc.field("repeat_any"))
    places = np.flatnonzero(np.isin(groups, summary.filter(is_unclear)["group"].to_numpy()))
    unclear = rows.select(["source_file", "basket_id", "occurrence"]).take(places)
    unclear = unclear.append_column("stored", pc.equal(rows["origin"].take(places), IN_EVENTS))
    records = unclear.append_column("group", [groups[places]]).to_pylist()
    for _, equal in groupby(records, itemgetter("group")):
        _match(list(equal), separate)
    is_copy = np.array(rows["copy"])
    is_copy[places] = [row["copy"] for row in records]
    return rows.drop_columns("copy").append_column("copy", pa.array(is_copy))


def _match(equal: list[dict[str, Any]], separate: Pairs) -> None:
    """Set `copy`: each file's rows use up the events of the files that it overlaps.

    A row with no basket fits any, as it may have been read before the basket had a column.
    """
    for row in equal:
        row["copy"] = not row["stored"]
    arriving = [row for row in equal if not row["stored"]]
    arriving.sort(key=lambda row: (row["source_file"], row["basket_id"] is None))
    for file, rows in groupby(arriving, itemgetter("source_file")):
        events = [row for row in equal if not row["copy"]]
        taken_over = {row["occurrence"] for row in events if row["source_file"] == file}
        unused = Counter(
            row["basket_id"]
            for row in events
            if row["source_file"] != file and {row["source_file"], file} not in separate
        )
        for row in (each for each in rows if each["occurrence"] not in taken_over):
            fitting = (row["basket_id"], None) if row["basket_id"] else (None, *unused)
            baskets = [basket for basket in fitting if unused[basket]][:1]
            unused.subtract(baskets)
            row["copy"] = bool(baskets)


def _sorted(rows: pa.Table, columns: tuple[str, ...]) -> pa.Table:
    # The key settles most comparisons at once.
    return rows.sort_by([(name, "ascending") for name in dict.fromkeys(("blocking_key", *columns))])
