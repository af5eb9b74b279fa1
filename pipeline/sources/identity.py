"""Which events are copies: by their id, else by their values and occurrence within their file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.tables.batches import with_constants
from pipeline.tables.declarations import EVENT_VALUES
from pipeline.tables.equality import places_among_equals, row_hashes

# A row's `origin`: in `events`, in `copies`, or just read.
HELD, WAITING, FRESH = (pa.scalar(number, pa.int8()) for number in range(3))
SECOND_BITS, ROWS_PER_SAMPLE = 34, 1000


def identity_columns(by_id: bool) -> tuple[str, ...]:
    return ("event_id",) if by_id else (*EVENT_VALUES, "occurrence")


def with_rough_key(rows: pa.Table, by_id: bool) -> pa.Table:
    """It is equal for an event and its copies, and rarely for others."""
    if by_id:
        keys = row_hashes(rows, ["event_id"])
    else:
        keys = _led_by_time(rows, row_hashes(rows, EVENT_VALUES))
    return rows.append_column("rough_key", pa.array(keys))


def sample_keys(rows: pa.Table) -> np.ndarray:
    """Keys that are spread like those of events without ids. Only `event_time` is needed."""
    rng = np.random.default_rng(0)
    drawn = rows.take(rng.choice(len(rows), -(-len(rows) // ROWS_PER_SAMPLE)))
    return _led_by_time(drawn, rng.integers(0, 2**64, len(drawn), np.uint64))


def _led_by_time(rows: pa.Table, hashes: np.ndarray) -> np.ndarray:
    """Ranges of such keys are ranges of time, and yet split a crowded instant."""
    seconds = rows["event_time"].cast(pa.int64()).to_numpy() // 10**6 + 2**32  # none below 0
    return seconds.astype(np.uint64) << (64 - SECOND_BITS) | hashes >> SECOND_BITS


def mark_copies(rows: pa.Table, by_id: bool) -> pa.Table:
    """Number the fresh rows' occurrences, and flag as `copy` each that another row holds.

    `rows` are all that share their rough keys. What is stored already is left out of the result.
    """
    keys = rows["rough_key"].to_numpy()
    in_order = np.sort(keys)
    shared = pa.array(in_order[1:][in_order[1:] == in_order[:-1]])
    is_doubtful = pc.is_in(rows["rough_key"], shared)
    unique = rows.filter(pc.invert(is_doubtful)) if len(shared) else rows
    marked = pa.concat_tables(
        [with_constants(unique, copy=pa.scalar(False)), _compared(rows.filter(is_doubtful), by_id)]
    )
    is_fresh = pc.equal(marked["origin"], FRESH)
    takes_over = pc.and_not(pc.equal(marked["origin"], WAITING), marked["copy"])
    is_new = pc.or_(is_fresh, takes_over)
    marked = marked.drop_columns(["rough_key", "origin"])
    return marked if pc.all(is_new).as_py() else marked.filter(is_new)


def _compared(rows: pa.Table, by_id: bool) -> pa.Table:
    """Of rows with one identity, the held one is the original, or else that of the first file."""
    if not by_id:
        in_one_file = (*EVENT_VALUES, "source_file", "origin")
        rows = _sorted(rows, in_one_file)
        numbers = pa.array(places_among_equals(rows, in_one_file) + 1, pa.int32())
        occurrence = pc.if_else(pc.equal(rows["origin"], FRESH), numbers, rows["occurrence"])
        rows = rows.set_column(rows.column_names.index("occurrence"), "occurrence", occurrence)
    identity = identity_columns(by_id)
    ranked = rows.append_column("arriving", pc.not_equal(rows["origin"], HELD))
    rows = _sorted(ranked, (*identity, "arriving", "source_file", *EVENT_VALUES))
    is_copy = places_among_equals(rows, identity) > 0
    return rows.drop_columns("arriving").append_column("copy", pa.array(is_copy))


def _sorted(rows: pa.Table, columns: tuple[str, ...]) -> pa.Table:
    # The key settles most comparisons at once.
    return rows.sort_by([(name, "ascending") for name in dict.fromkeys(("rough_key", *columns))])
