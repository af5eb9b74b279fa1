"""COPY into a new table, then swap it in. One transaction holds both, so a kill leaves nothing."""

import io
from uuid import uuid4

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from psycopg.copy import QueuedLibpqWriter
from psycopg.sql import SQL, Composable, Identifier
from pyarrow import csv

from pipeline.config.secrets import without_secrets
from pipeline.errors import InputError, NightrecError
from pipeline.export.tables import DEFAULT_SUFFIX, owner_column
from pipeline.tables.declarations import (
    DATE,
    DEFAULT_LIST,
    DOUBLE,
    FLAG,
    INSTANT,
    INT,
    LONG,
    TEXT,
    Table,
)

TYPES = {
    TEXT: "text",
    INSTANT: "timestamptz",
    DATE: "date",
    INT: "integer",
    LONG: "bigint",
    DOUBLE: "double precision",
    FLAG: "boolean",
}
LONGEST_NAME = 63  # bytes; PostgreSQL would cut a longer one without a word
MARK = "Written by nightrec, and replaced by each export."
COMMENT = """
    SELECT obj_description(oid, 'pg_class') FROM pg_class WHERE oid = to_regclass(quote_ident(%s))
"""
GRANTS = """
    SELECT privilege_type, rolname FROM pg_class, aclexplode(relacl) AS acl
    LEFT JOIN pg_roles ON pg_roles.oid = acl.grantee
    WHERE pg_class.oid = to_regclass(quote_ident(%s))
"""

Cursor = psycopg.Cursor[tuple[str, ...]]


def write_store(
    url: str, name: str, table: Table, rows: ds.Dataset, default: ds.Dataset | None
) -> None:
    parts = {name: (table, rows)}
    if default is not None:
        parts[name + DEFAULT_SUFFIX] = DEFAULT_LIST, default
    if any(len(each.encode()) > LONGEST_NAME for each in parts):
        raise InputError(f'The table name "{name}" is too long for PostgreSQL.\nSet a shorter one.')
    try:
        with psycopg.connect(url, connect_timeout=10) as connection, connection.cursor() as cursor:
            cursor.execute("SET LOCAL maintenance_work_mem = '512MB'")
            # Readers queue behind a swap that waits, so it must not wait for long.
            cursor.execute("SET LOCAL lock_timeout = '30s'")
            for each in parts:
                _refuse_foreign(cursor, each)
            loaded = {each: _load(cursor, *part) for each, part in parts.items()}
            for each, new in loaded.items():
                _swap(cursor, each, new)
    except psycopg.Error as error:
        problem = without_secrets(" ".join(str(error).split()))
        raise NightrecError(f"PostgreSQL keeps what it held: {problem}") from None


def _refuse_foreign(cursor: Cursor, name: str) -> None:
    if any(comment != MARK for (comment,) in cursor.execute(COMMENT, [name])):
        raise InputError(
            f'PostgreSQL has a table "{name}" that nightrec did not write.\n'
            "Drop it, or set another name."
        )


def _load(cursor: Cursor, table: Table, rows: ds.Dataset) -> Identifier:
    new = Identifier(f"nightrec_{uuid4().hex}")
    columns = (SQL("{} {}").format(Identifier(n), _type(kind)) for n, kind in table.columns.items())
    cursor.execute(SQL("CREATE TABLE {} ({})").format(new, SQL(", ").join(columns)))
    statement = SQL("COPY {} FROM STDIN (FORMAT csv, ENCODING 'UTF8', FREEZE)").format(new)
    with cursor.copy(statement, writer=QueuedLibpqWriter(cursor)) as copy:
        for batch in rows.scanner().to_batches():
            text = io.BytesIO()
            flat = pa.record_batch(list(map(_flat, batch.columns)), batch.schema.names)
            csv.write_csv(flat, text, csv.WriteOptions(include_header=False))
            copy.write(text.getbuffer())
    if column := owner_column(table):
        cursor.execute(SQL("CREATE INDEX ON {} ({})").format(new, Identifier(column)))
    return new


def _type(kind: pa.DataType) -> Composable:
    if pa.types.is_list(kind):
        return SQL(f"{TYPES[kind.value_type]}[]")
    # Ids are bytes, and compare fastest as such.
    return SQL(TYPES[kind] + ' COLLATE "C"' * (kind == TEXT))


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


def _swap(cursor: Cursor, name: str, new: Identifier) -> None:
    for privilege, role in cursor.execute(GRANTS, [name]).fetchall():
        to = Identifier(role) if role else SQL("PUBLIC")
        cursor.execute(SQL("GRANT {} ON {} TO {}").format(SQL(privilege), new, to))
    cursor.execute(SQL("COMMENT ON TABLE {} IS {}").format(new, MARK))
    cursor.execute(SQL("DROP TABLE IF EXISTS {}").format(Identifier(name)))
    cursor.execute(SQL("ALTER TABLE {} RENAME TO {}").format(new, Identifier(name)))
