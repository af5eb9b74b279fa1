"""Each export fills a hash under a key of its own, and one transaction gives it the served name."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any
from uuid import uuid4

import redis

from pipeline.config.secrets import without_secrets
from pipeline.errors import InputError, NightrecError
from pipeline.export.redis_lists import as_json, field_of, is_one_list, lists_in
from pipeline.export.stores import Claim, Delivery, Held, Part, Seen, Stamp, owner_column
from pipeline.runs.fingerprints import fingerprint
from pipeline.tables.declarations import LIVE

FIELDS_AT_ONCE = 1000
SAMPLE_ROWS = 10_000  # `status` reads their lists; to read all would take as long as an export
UNFINISHED_SECONDS = 6 * 3600  # after which a killed export's hash goes by itself


class _EvictedError(redis.RedisError):
    """The hash that was being filled has lost its fields."""


def write_store(url: str, delivery: Delivery) -> int:
    """Write a hash for each part, or a string for a single list. Counts the first one's rows."""
    parts, claim, scratch = delivery
    name, table, rows = parts[0]
    if owner_column(table) is None or "rank" not in table.columns:
        raise InputError(f"Redis takes ranked lists, such as live, and {table.name} holds none.")
    try:
        with redis.Redis.from_url(url, socket_connect_timeout=10) as client:
            _require_ours(client, parts, claim)
            # What a killed export has left.
            unfinished = re.sub(r"([\\*?\[\]])", r"\\\1", name) + ":version:" + "?" * 32
            for key in client.scan_iter(unfinished, count=10_000):
                client.unlink(key)
            had_lists, counts = client.exists(name), {}
            keys = {part.name: f"{name}:version:{uuid4().hex}" for part in parts}
            try:
                for part in (each for each in parts if not is_one_list(each)):
                    lists, owner = lists_in(part, scratch), owner_column(part.table) or "market"
                    counts[part.name] = _fill(client, keys[part.name], lists, owner)
                _rename(client, delivery, keys, counts)
            except (redis.OutOfMemoryError, _EvictedError):
                raise _out_of_memory(client, name, bool(had_lists)) from None
            finally:
                client.unlink(*keys.values())
    except (redis.RedisError, ValueError) as error:
        raise NightrecError(f"Redis keeps what it held: {without_secrets(str(error))}") from None
    return int(rows.count_rows())


def read_store(url: str, parts: list[Part]) -> Seen:
    with redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=10) as client:
        answers = client.pipeline()
        for part in parts:
            name, table, rows = part
            if is_one_list(part):
                answers.get(name)
                continue
            answers.hlen(name)
            if fields := {field_of(table, row) for row in rows.head(SAMPLE_ROWS).to_pylist()}:
                answers.hmget(name, sorted(fields))
        contents = json.dumps(answers.execute(), default=bytes.hex)
        return Seen(_held_in(client, parts[0]), fingerprint(contents))


def _stamp_key(name: str) -> str:
    return f"{name}:owner"


def _held_in(client: redis.Redis, part: Part) -> Held:
    night = None
    if part.table is LIVE:
        # A key of another type, or a value that is no list of ours, names no night.
        with suppress(redis.ResponseError, StopIteration, ValueError, LookupError, TypeError):
            _, text = next(client.hscan_iter(part.name, count=1))
            night = date.fromisoformat(json.loads(text)[0]["date"])
    return Held(Stamp.parse(client.get(_stamp_key(part.name))), night)


def _require_ours(client: redis.Redis, parts: list[Part], claim: Claim) -> None:
    for part in parts:
        claim.require(_held_in(client, part), f'The Redis key "{part.name}"')


def _fill(client: redis.Redis, key: str, lists: Iterator[tuple[str, str]], owner: str) -> int:
    """Write the lists to a hash, and count them."""
    # The volatile-* policies evict just the keys that have an expiry.
    may_expire = _memory(client).get("maxmemory_policy", "").startswith(("noeviction", "allkeys"))
    count = 0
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
    client: redis.Redis, delivery: Delivery, keys: dict[str, str], counts: dict[str, int]
) -> None:
    """Give the hashes the served names, unless one is evicted or another project comes first."""
    parts, claim, _ = delivery
    with client.pipeline() as transaction:
        transaction.watch(*keys.values(), *map(_stamp_key, keys))
        _require_ours(transaction, parts, claim)
        if any(transaction.hlen(keys[name]) != count for name, count in counts.items()):
            raise _EvictedError
        transaction.multi()
        for name, table, rows in parts:
            transaction.set(_stamp_key(name), str(claim.stamp))
            transaction.unlink(name)
            if name not in counts:
                transaction.set(name, as_json(table, rows.to_table().sort_by("rank").to_pylist()))
            elif counts[name]:
                transaction.rename(keys[name], name)
                transaction.persist(name)
        try:
            transaction.execute()
        except redis.WatchError as error:
            # The library reports a lost connection in the same way, and nothing is known then.
            if error.__context__:
                raise error from None
            _require_ours(client, parts, claim)
            raise _EvictedError from None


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
