"""Each export fills a hash under a key of its own, and one transaction gives it the served name."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any
from uuid import uuid4

import pyarrow.dataset as ds
import redis

from pipeline.config.secrets import without_secrets
from pipeline.errors import InputError, NightrecError
from pipeline.export.files import to_json
from pipeline.export.tables import Part, owner_column

FIELDS_AT_ONCE = 1000
UNFINISHED_SECONDS = 6 * 3600  # after which a killed export's hash goes by itself


class _EvictedError(redis.RedisError):
    """The hash that was being filled has lost its fields."""


def write_store(url: str, parts: list[Part]) -> int:
    """Write a hash for each part, or a string for the default list. Counts the first one's rows."""
    name, table, rows = parts[0]
    if owner_column(table) is None or "rank" not in table.columns:
        raise InputError(f"Redis takes ranked lists, such as live, and {table.name} holds none.")
    try:
        with redis.Redis.from_url(url, socket_connect_timeout=10) as client:
            # What a killed export has left.
            unfinished = re.sub(r"([\\*?\[\]])", r"\\\1", name) + ":version:" + "?" * 32
            for key in client.scan_iter(unfinished, count=10_000):
                client.unlink(key)
            had_lists, counts = client.exists(name), {}
            keys = {part.name: f"{name}:version:{uuid4().hex}" for part in parts}
            try:
                for part in parts:
                    if owner := owner_column(part.table):
                        counts[part.name] = _fill(client, keys[part.name], part.rows, owner)
                _rename(client, parts, keys, counts)
            except (redis.OutOfMemoryError, _EvictedError):
                raise _out_of_memory(client, name, bool(had_lists)) from None
            finally:
                client.unlink(*keys.values())
    except (redis.RedisError, ValueError) as error:
        raise NightrecError(f"Redis keeps what it held: {without_secrets(str(error))}") from None
    return int(rows.count_rows())


def _fill(client: redis.Redis, key: str, rows: ds.Dataset, owner: str) -> int:
    """Write the lists to a hash, and count them."""
    # The volatile-* policies evict just the keys that have an expiry.
    may_expire = _memory(client).get("maxmemory_policy", "").startswith(("noeviction", "allkeys"))
    lists, count = _lists(rows, owner), 0
    while some := list(islice(lists, FIELDS_AT_ONCE)):
        batch = client.pipeline()
        batch.hset(key, mapping=dict(some))
        batch.hlen(key)
        if may_expire:
            batch.expire(key, UNFINISHED_SECONDS)
        added, held, *_ = batch.execute()
        if added != len(some):
            raise InputError(
                f"Redis holds one list for each {owner}, and these rows have more.\n"
                "Choose one with --date and --model."
            )
        count += added
        if held != count:
            raise _EvictedError
    return count


def _rename(
    client: redis.Redis, parts: list[Part], keys: dict[str, str], counts: dict[str, int]
) -> None:
    """Give the hashes the served names. If one is evicted meanwhile, nothing is done."""
    with client.pipeline() as transaction:
        transaction.watch(*keys.values())
        if any(transaction.hlen(keys[name]) != count for name, count in counts.items()):
            raise _EvictedError
        transaction.multi()
        for name, _, rows in parts:
            transaction.unlink(name)
            if name not in counts:
                transaction.set(name, to_json(rows.to_table().sort_by("rank").to_pylist()))
            elif counts[name]:
                transaction.rename(keys[name], name)
                transaction.persist(name)
        try:
            transaction.execute()
        except redis.WatchError as error:
            # The library reports a lost connection in the same way, and nothing is known then.
            raise (error if error.__context__ else _EvictedError) from None


def _memory(client: redis.Redis) -> dict[str, Any]:
    try:
        return client.info("memory")
    except redis.ResponseError:  # an ACL may forbid INFO
        return {}


def _out_of_memory(client: redis.Redis, name: str, had_lists: bool) -> NightrecError:
    policy = _memory(client).get("maxmemory_policy", "unknown")
    is_lost = had_lists and not client.exists(name)
    return NightrecError(
        f"Redis ran out of memory (maxmemory-policy: {policy}), and "
        + (f'has evicted "{name}" too.' if is_lost else "keeps the lists that it held.")
        + "\nRaise maxmemory: an export needs room for the new lists beside the old. "
        "Under noeviction or a volatile-* policy, Redis never evicts the lists."
    )


def _lists(rows: ds.Dataset, owner: str) -> Iterator[tuple[str, str]]:
    """Yield each field with its list as JSON. This relies on a list's rows lying together."""

    def identity(row: dict[str, Any]) -> tuple[Any, ...]:
        field = f"{row['list']}:{row[owner]}" if "list" in row else row[owner]
        return field, row["date"], row.get("model")

    every_row = (row for batch in rows.scanner().to_batches() for row in batch.to_pylist())
    for (field, _, _), group in groupby(every_row, identity):
        ranked = sorted(group, key=lambda row: (row.get("category") or "", row["rank"]))
        yield field, to_json([{k: v for k, v in row.items() if k != owner} for row in ranked])
