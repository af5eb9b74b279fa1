"""Replace a PostgreSQL table's rows in one transaction, so that a kill leaves the old ones.

The table itself stays, with all that its users have put on it. DELETE blocks no reader, and unlike
TRUNCATE or a swap of tables it leaves the old rows to a reader whose snapshot is older.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.dataset as ds
from psycopg.copy import QueuedLibpqWriter
from psycopg.errors import InsufficientPrivilege, ObjectNotInPrerequisiteState
from psycopg.sql import SQL, Composable, Identifier

from pipeline.config.secrets import without_secrets
from pipeline.errors import InputError, NightrecError
from pipeline.export.postgres_rows import LONGEST_ID, as_csv, column_type
from pipeline.export.postgres_stamps import Cursor, contents_of, held_in, put_stamp
from pipeline.export.stores import Claim, Delivery, Part, Seen, owner_column
from pipeline.runs.fingerprints import fingerprint
from pipeline.tables.declarations import Table

log = logging.getLogger(__name__)

LONGEST_NAME = 63  # bytes; PostgreSQL would cut a longer one without a word
MARK = "Written by nightrec, and replaced by each export."
# A table's comment, its columns, and the tables that a DELETE on it would change.
DESCRIBE = """
    SELECT
        coalesce(obj_description(t.oid, 'pg_class'), ''),
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = t.oid),
        ARRAY(
            SELECT conrelid::regclass::text FROM pg_constraint
            WHERE confrelid = t.oid AND confdeltype NOT IN ('a', 'r')
        )
    FROM pg_class AS t WHERE t.oid = to_regclass(quote_ident(%s))
"""


def write_store(url: str, delivery: Delivery) -> int:
    """Write a table for each part. Returns how many of the first one's rows PostgreSQL took."""
    parts, claim, _ = delivery
    if any(len(part.name.encode()) > LONGEST_NAME for part in parts):
        name = parts[0].name
        raise InputError(f'The table name "{name}" is too long for PostgreSQL.\nSet a shorter one.')
    try:
        with psycopg.connect(url, connect_timeout=10) as connection, connection.cursor() as cursor:
            # Once it has the lock, DELETE must see the rows of the export before it.
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            cursor.execute("SET LOCAL maintenance_work_mem = '512MB'")
            # Readers queue behind an ALTER TABLE that waits, so it must not wait for long.
            cursor.execute("SET LOCAL lock_timeout = '30s'")
            count, *_ = [_write(cursor, part, claim) for part in parts]
            for part in parts:
                put_stamp(cursor, part.name, claim.stamp)
    except psycopg.Error as error:
        problem = without_secrets(" ".join(str(error).split()))
        raise NightrecError(f"PostgreSQL keeps what it held: {problem}") from None
    return count


def read_store(url: str, parts: list[Part]) -> Seen:
    with psycopg.connect(url, connect_timeout=5) as connection, connection.cursor() as cursor:
        cursor.execute("SET LOCAL lock_timeout = '5s'")
        cursor.execute("SET LOCAL statement_timeout = '2min'")
        contents = [contents_of(cursor, part) for part in parts]
        return Seen(held_in(cursor, parts[0]), fingerprint(contents))


def _write(cursor: Cursor, part: Part, claim: Claim) -> int:
    name, table, rows = part
    found = cursor.execute(DESCRIBE, [name]).fetchone()
    if found is None:
        return _create(cursor, name, table, rows)
    comment, columns, dependants = found
    if MARK not in comment:
        raise InputError(
            f'PostgreSQL has a table "{name}" that nightrec did not write.\n'
            f'Drop it, or set another name. If you changed its comment, add "{MARK}" to that.'
        )
    if dependants:
        raise InputError(
            f'Replacing the rows of "{name}" would change {", ".join(dependants)}.\n'
            "Drop that foreign key, or its ON DELETE action."
        )
    # This lock keeps other writers out, and lets readers in.
    _execute(cursor, "LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE", name)
    claim.require(held_in(cursor, part), f'The PostgreSQL table "{name}"')
    for column in (column for column in table.columns if column not in columns):
        _execute(cursor, "ALTER TABLE {} ADD {}", name, _definition(column, table.columns[column]))
    with _without_row_security(cursor, name):
        _delete_rows(cursor, name)
        return _copy(cursor, name, table, rows, freeze=False)


def _create(cursor: Cursor, name: str, table: Table, rows: ds.Dataset) -> int:
    columns = SQL(", ").join(_definition(*each) for each in table.columns.items())
    _execute(cursor, "CREATE TABLE {} ({})", name, columns)
    _execute(cursor, "COMMENT ON TABLE {} IS {}", name, MARK)
    count = _copy(cursor, name, table, rows, freeze=True)
    if column := owner_column(table) or next((e for e in table.key if e == "category"), None):
        _execute(cursor, "CREATE INDEX ON {} ({})", name, Identifier(column))
    return count


@contextmanager
def _without_row_security(cursor: Cursor, name: str) -> Iterator[None]:
    """Lift row-level security that is forced on the owner. No other session sees it lifted.

    Under a policy, DELETE would leave the rows that it cannot see, and COPY is refused.
    """
    if not cursor.execute("SELECT WHERE row_security_active(quote_ident(%s))", [name]).rowcount:
        yield
        return
    try:
        _execute(cursor, "ALTER TABLE {} NO FORCE ROW LEVEL SECURITY", name)
    except InsufficientPrivilege:
        role = cursor.connection.info.user
        raise InputError(
            f'Row-level security on "{name}" keeps the role {role} from replacing its rows.\n'
            "Make that role the table's owner, or give it BYPASSRLS."
        ) from None
    yield
    cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")  # ALTER TABLE refuses pending triggers
    _execute(cursor, "ALTER TABLE {} FORCE ROW LEVEL SECURITY", name)


def _delete_rows(cursor: Cursor, name: str) -> None:
    try:
        with cursor.connection.transaction():
            _execute(cursor, "DELETE FROM {}", name)
    except ObjectNotInPrerequisiteState:  # a publication could not name the deleted rows
        log.warning(
            '"%s" is in a publication and has no replica identity, so it is truncated and its '
            "readers wait. Give it a primary key, on its subscribers too.",
            name,
        )
        _execute(cursor, "TRUNCATE {}", name)


def _copy(cursor: Cursor, name: str, table: Table, rows: ds.Dataset, freeze: bool) -> int:
    statement = SQL("COPY {} ({}) FROM STDIN (FORMAT csv, ENCODING 'UTF8', FREEZE {})").format(
        Identifier(name), SQL(", ").join(map(Identifier, table.columns)), freeze
    )
    count = 0
    with cursor.copy(statement, writer=QueuedLibpqWriter(cursor)) as copy:
        for batch in rows.scanner().to_batches():
            text, kept = as_csv(batch)
            copy.write(text)
            count += kept
    if left_out := rows.count_rows() - count:
        log.warning(
            '"%s" lacks %s rows: PostgreSQL cannot hold an id with a NUL byte, or of over %s bytes',
            name,
            f"{left_out:,}",
            f"{LONGEST_ID:,}",
        )
    return count


def _definition(column: str, kind: pa.DataType) -> Composable:
    return SQL("{} {}").format(Identifier(column), SQL(column_type(kind)))


def _execute(cursor: Cursor, statement: str, name: str, *more: Any) -> None:
    """Run a statement whose first `{}` is the table."""
    cursor.execute(SQL(statement).format(Identifier(name), *more))
