"""Let a database count and digest each day's rows, so that only changed days need be fetched.

The database's day of a row is by UTC or by the row's own clock. So it may be the day before or
after the project's, and is never further off. Days are numbered from 1970.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, groupby

from pyspark.sql import types as T

from pipeline.config.sources import Events
from pipeline.errors import NightrecError
from pipeline.sources.database import Relation
from pipeline.sources.formats.schema import position_of
from pipeline.sources.times import DAY_SECONDS

log = logging.getLogger(__name__)

# The counts from 1970 that are taken for seconds to nanoseconds: the years 1979 to 2191. Digits
# that spell a date, such as 20240309, lie outside.
FIRST_SECOND, LAST_SECOND, UNITS = 3 * 10**8, 7 * 10**9, (1, 10**3, 10**6, 10**9)
TIME = T.DateType | T.TimestampType | T.TimestampNTZType
ROWS_A_CONNECTION = 250_000
ANY_DAY = -(10**9)  # the day of such other numbers


def around(days: Iterable[int]) -> set[int]:
    return {day + step for day in days for step in (-1, 0, 1)}


@dataclass(frozen=True)
class DayDigests:
    day_sql: str
    by_day: dict[int, str]

    def near(self, day: int) -> list[str | None]:
        """The digests that cover every row of one of the project's days."""
        return [self.by_day.get(each) for each in sorted(around([day]))]

    def covering(self, days: set[int] | None, most: int) -> list[str]:
        """Conditions in the database's SQL that share out the rows of these days, and of no day.

        Each costs the database a scan, so there are at most so many, and none for only a few rows.
        """
        wanted = sorted(self.by_day.keys() if days is None else around(days) & self.by_day.keys())
        ends = list(accumulate(int(self.by_day[day].split()[0]) for day in wanted))
        total = ends[-1] if ends else 0
        count = max(1, min(most, total // ROWS_A_CONNECTION))
        parts = groupby(zip(wanted, ends, strict=True), lambda each: (each[1] - 1) * count // total)
        listed = [", ".join(str(day) for day, _ in part) for _, part in parts]
        conditions = [f"({self.day_sql}) IN ({each})" for each in listed] or ["1 = 0"]
        return [f"{conditions[0]} OR ({self.day_sql}) IS NULL", *conditions[1:]]


def day_digests(relation: Relation, events: Events) -> DayDigests | None:
    """Ask the database for its digests. Returns None if the whole table must be read."""
    dialect, day = relation.dialect, _day_sql(relation, events)
    if not (day and dialect.row_hash):
        return None
    columns = {dialect.quoted(each.name): each.dataType for each in relation.schema}
    plain = [name for name, kind in columns.items() if isinstance(kind, T.IntegralType | TIME)]
    row_hash = dialect.row_hash(plain, [name for name in columns if name not in plain])
    hashed = f"SELECT {day} AS d, {row_hash} AS h FROM {relation.name}"
    try:
        rows = relation.collect(
            f"SELECT d, CONCAT(COUNT(*), ' ', SUM(h)) AS digest FROM ({hashed}) hashed "
            "WHERE d IS NOT NULL GROUP BY d"
        )
    except NightrecError as error:  # as from Redshift, which answers PostgreSQL's driver
        problem = str(error).splitlines()[0]
        log.warning("ingest: reading the whole table, as its days have no digests: %s", problem)
        return None
    by_day = {int(number): digest for number, digest in rows}
    return None if ANY_DAY in by_day else DayDigests(day, by_day)


def _day_sql(relation: Relation, events: Events) -> str | None:
    """SQL for a row's day; None where only ingest's own parsing can tell it."""
    given, names = events.columns.time, tuple(relation.schema.names)
    is_filled = events.fill_within is not None or events.fill_down
    is_own_form = events.time_format in ("auto", "iso", "unix")
    if is_filled or not is_own_form or isinstance(given, list) or "." in str(given):
        return None
    time = relation.schema[
        position_of(given, names, events.label, f"{events.section}.columns.time")
    ]
    column = relation.dialect.quoted(time.name)
    if isinstance(time.dataType, TIME):
        return relation.dialect.day_number.format(column)
    if not isinstance(time.dataType, T.NumericType):
        return None
    counts = " ".join(
        f"WHEN {column} BETWEEN {FIRST_SECOND * unit} AND {LAST_SECOND * unit} "
        f"THEN FLOOR({column} / {DAY_SECONDS * unit})"
        for unit in UNITS
    )
    return f"CASE {counts} WHEN {column} = 0 THEN 0 WHEN {column} > 0 THEN {ANY_DAY} END"
