"""The list of hashes that keeps erased users out, although the source still holds them."""

import hashlib

from pipeline.tables.declarations import ERASED
from pipeline.tables.delta import Tables

MALFORMED_ROW = "malformed row"
# In a row that was rejected for that, the id may be in any field. What may stand around it:
FIELD_ENDS = r"""[\s,;|:"'{}\[\]]"""


def hash_of(user_id: str) -> str:
    return hashlib.sha256(user_id.encode()).hexdigest()


def erased_hashes(tables: Tables) -> set[str]:
    return {row["user_hash"] for row in tables.files(ERASED).rows()}
