"""Each export fills a hash under a key of its own, and one transaction gives it the served name."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any
from uuid import uuid4

import pyarrow.dataset as ds
import redis

from pipeline.config.secrets import without_secrets
from pipeline.errors import InputError, NightrecError
from pipeline.export.files import to_json
from pipeline.export.tables import DEFAULT_SUFFIX, owner_column
from pipeline.tables.declarations import Table

FIELDS_AT_ONCE = 1000
UNFINISHED_SECONDS = 6 * 3600  # after which a killed export's hash goes by itself


class _EvictedError(redis.RedisError):
    """The hash that was being filled has lost its fields."""


def write_store(
    url: str, name: str, table: Table, rows: ds.Dataset, default: ds.Dataset | None
) -> int:
    """Write the lists and the default list. Returns the number of rows."""
    owner = owner_column(table)
    if owner is None or "rank" not in table.columns:
        raise InputError(f"Redis takes ranked lists, such as live, and {table.name} holds none.")
    try:
        with redis.Redis.from_url(url, socket_connect_timeout=10) as client:
            # What a killed export has left.
            unfinished = re.sub(r"([\\*?\[\]])", r"\\\1", name) + ":version:" + "?" * 32
            for key in client.scan_iter(unfinished, count=10_000):
                client.unlink(key)
            version, had_lists = f"{name}:version:{uuid4().hex}", client.exists(name)
            try:
                _rename(client, version, name, _fill(client, version, rows, owner), default)
            except (redis.OutOfMemoryError, _EvictedError):
                raise _out_of_memory(client, name, bool(had_lists)) from None
            finally:
                client.unlink(version)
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
    client: redis.Redis, key: str, name: str, count: int, default: ds.Dataset | None
) -> None:
    """Give the hash the served name. If it is evicted meanwhile, the transaction does nothing."""
    with client.pipeline() as transaction:
        transaction.watch(key)
        if transaction.hlen(key) != count:
            raise _EvictedError
        transaction.multi()
        transaction.unlink(name)
        if count:
            transaction.rename(key, name)
            transaction.persist(name)
        if default is not None:
            ranked = default.to_table().sort_by("rank").to_pylist()
            transaction.set(name + DEFAULT_SUFFIX, to_json(ranked))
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
    """Yield each id with its list as JSON. This relies on a list's rows lying together."""
    every_row = (row for batch in rows.scanner().to_batches() for row in batch.to_pylist())
    for (id_, _, _), group in groupby(every_row, lambda r: (r[owner], r["date"], r.get("model"))):
        ranked = sorted(group, key=itemgetter("rank"))
        yield id_, to_json([{k: v for k, v in row.items() if k != owner} for row in ranked])
