"""What nightrec knows of each database beyond JDBC. Any other database is read without it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dialect:
    driver: str = ""  # its class
    jar: str = ""  # where Debian's package puts it
    options: Mapping[str, str] = field(default_factory=dict)  # of the connection
    quote: str = '"'
    # SQL for the days from 1970 to a date or time, in any zone. `{0}` is the column.
    day_number: str = ""
    # SQL for a whole number that changes with any column: the whole numbers and times, or others.
    row_hash: Callable[[list[str], list[str]], str] | None = None
    # SQL for the seconds from 1970 to an instant, where the driver would misplace that.
    seconds: str = ""
    spells_like_spark: bool = False  # a time with no zone, as text

    def quoted(self, name: str) -> str:
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote


def _postgres_hash(plain: list[str], others: list[str]) -> str:
    """Other types may have no hash, or one that overlooks a change, so they go as text.

    A record's hash is a weighted sum of its fields'. The outer hash mixes them.
    """
    cells = plain + [f'CAST(ROW({", ".join(others)}) AS text) COLLATE "C"'] * bool(others)
    return f"hashint8extended(hash_record_extended(ROW({', '.join(cells)}), 0), 0)"


def _mysql_hash(plain: list[str], others: list[str]) -> str:
    cells = ", ".join(f"QUOTE(CAST({column} AS BINARY))" for column in plain + others)
    return f"CAST(CONV(LEFT(SHA2(CONCAT({cells}), 256), 15), 16, 10) AS UNSIGNED)"


DIALECTS = {
    "postgresql": Dialect(
        driver="org.postgresql.Driver",
        jar="/usr/share/java/postgresql.jar",
        day_number="CASE WHEN isfinite({0}) THEN floor(date_part('epoch', {0}) / 86400) END",
        row_hash=_postgres_hash,
        spells_like_spark=True,
    ),
    "mysql": Dialect(
        # Without a cursor, Connector/J ignores the fetch size and holds every row in memory.
        options={"useCursorFetch": "true"},
        quote="`",
        day_number="TO_DAYS({0}) - TO_DAYS('1970-01-01')",
        row_hash=_mysql_hash,
        # The server sends a TIMESTAMP in its own zone, and the driver reads it in the JVM's.
        seconds="CAST(UNIX_TIMESTAMP({0}) AS DECIMAL(20, 6))",
    ),
}


def dialect_of(url: str) -> Dialect:
    return DIALECTS.get([*url.split(":"), ""][1], Dialect())
