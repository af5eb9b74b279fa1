"""Arrow's types and rows in the forms that PostgreSQL takes."""

import io

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from pipeline.tables.declarations import DATE, DOUBLE, FLAG, INSTANT, INT, LONG, TEXT

TYPES = {
    TEXT: "text",
    INSTANT: "timestamptz",
    DATE: "date",
    INT: "integer",
    LONG: "bigint",
    DOUBLE: "double precision",
    FLAG: "boolean",
}
LONGEST_ID = 2692  # bytes; the most that a B-tree index is sure to take


def column_type(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"{TYPES[kind.value_type]}[]"
    # Ids are bytes, and compare fastest as such.
    return TYPES[kind] + ' COLLATE "C"' * (kind == TEXT)


def as_csv(batch: pa.RecordBatch) -> tuple[bytes, int]:
    """The rows as CSV for COPY, and their count.

    A row whose id PostgreSQL cannot hold is left out, as a changed id could be another's. In any
    other text, a NUL becomes U+FFFD.
    """
    for name in (name for name in batch.schema.names if name == "id" or name.endswith("_id")):
        is_long = pc.greater(pc.binary_length(batch[name]), LONGEST_ID)
        is_bad = pc.or_(is_long, pc.match_substring(batch[name], "\0")).fill_null(False)
        if is_bad.true_count:
            batch = batch.filter(pc.invert(is_bad))
    text, flat = io.BytesIO(), pa.record_batch(list(map(_flat, batch.columns)), batch.schema.names)
    csv.write_csv(flat, text, csv.WriteOptions(include_header=False))
    return text.getvalue().replace(b"\0", "\ufffd".encode()), len(batch)


def _flat(column: pa.Array) -> pa.Array:
    """A list as PostgreSQL's array literal."""
    if not pa.types.is_list(column.type):
        return column
    values = column.values.cast(pa.string())
    for special in ("\\", '"'):
        values = pc.replace_substring(values, special, f"\\{special}")
    quoted = pc.binary_join_element_wise('"', values, '"', "").fill_null("NULL")
    joined = pc.binary_join(pa.ListArray.from_arrays(column.offsets, quoted), ",")
    return pc.if_else(column.is_valid(), pc.binary_join_element_wise("{", joined, "}", ""), None)
