"""The keyed hashes that keep erased users out, although the source still holds them."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Self

import pyarrow as pa

from pipeline.tables.declarations import ERASED
from pipeline.tables.delta import Tables
from pipeline.tables.erasure_key import ErasureKey, hash_of

if TYPE_CHECKING:
    from pyspark.sql import Column

MALFORMED_ROW = "malformed row"
# In a row that was rejected for that, the id may be in any field. What may stand around it:
FIELD_ENDS = r"""[\s,;|:"'{}\[\]]"""


@dataclass(frozen=True)
class Erased:
    """The erased users. It can be asked about an id, but cannot list them."""

    hashes: frozenset[str] = frozenset()
    key: ErasureKey = ErasureKey("")  # noqa: RUF009 (it is frozen)

    @classmethod
    def of(cls, tables: Tables) -> Self:
        """Raises unless the key that made the hashes is there."""
        hashes = frozenset(erased_hashes(tables))
        return cls(hashes, ErasureKey.of(tables.storage_of(ERASED), hashes)) if hashes else cls()

    def __bool__(self) -> bool:
        return bool(self.hashes)

    def has(self, user_id: str) -> bool:
        return self.key.keyed(hash_of(user_id)) in self.hashes

    def matches(self, user_id: "Column | str") -> "Column":
        """`has`, for a Spark column."""
        from pyspark.sql import functions as F

        return self.key.keyed_column(F.sha2(user_id, 256)).isin(sorted(self.hashes))


def erased_hashes(tables: Tables) -> set[str]:
    return {row["user_hash"] for row in tables.files(ERASED).rows()}


def add_erased(tables: Tables, user_ids: list[str], today: date) -> None:
    with tables.locks.hold(f"table-{ERASED.name}"):
        known = erased_hashes(tables)
        key = ErasureKey.of(tables.storage, known)
        if new := {key.keyed(hash_of(id_)) for id_ in user_ids} - known:
            rows = [{"user_hash": each, "erased_on": today} for each in sorted(new)]
            tables.append(ERASED, pa.Table.from_pylist(rows, ERASED.schema))
