"""The list of hashes that keeps erased users out, although the source still holds them."""

import hashlib

from pipeline.tables.declarations import ERASED
from pipeline.tables.store import Store

# What may stand around an id in the text of a rejected row.
FIELD_ENDS = r"""[\s,;|:"'{}\[\]]"""


def hash_of(user_id: str) -> str:
    return hashlib.sha256(user_id.encode()).hexdigest()


def erased_hashes(store: Store) -> set[str]:
    return {row["user_hash"] for row in store.files(ERASED).rows()}
