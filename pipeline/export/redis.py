"""Each export fills a hash under a key of its own, and one transaction gives it the served name."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from uuid import uuid4

import pyarrow.dataset as ds
import redis

from pipeline.config.secrets import without_secrets
from pipeline.errors import InputError, NightrecError
from pipeline.export.files import to_json
from pipeline.export.tables import DEFAULT_SUFFIX, owner_column
from pipeline.tables.declarations import Table

FIELDS_AT_ONCE = 1000
# A killed export's key goes by itself, if no later export has removed it.
UNFINISHED_SECONDS = 6 * 3600


def write_store(
    url: str, name: str, table: Table, rows: ds.Dataset, default: ds.Dataset | None
) -> None:
    owner = owner_column(table)
    if owner is None or "rank" not in table.columns:
        raise InputError(f"Redis takes ranked lists, such as live, and {table.name} holds none.")
    try:
        with redis.Redis.from_url(url, socket_connect_timeout=10) as client:
            unfinished = re.sub(r"([\\*?\[\]])", r"\\\1", name) + ":version:" + "?" * 32
            for key in client.scan_iter(unfinished, count=10_000):
                client.unlink(key)
            version, lists, count = f"{name}:version:{uuid4().hex}", _lists(rows, owner), 0
            while fields := dict(islice(lists, FIELDS_AT_ONCE)):
                batch = client.pipeline().hset(version, mapping=fields)
                batch.expire(version, UNFINISHED_SECONDS).execute()
                count += len(fields)
            if client.hlen(version) != count:
                client.unlink(version)
                raise InputError(
                    f"Redis holds one list for each {owner}, and these rows have more.\n"
                    "Choose one with --date and --model."
                )
            switch = client.pipeline().unlink(name)
            if count:
                switch.rename(version, name).persist(name)
            if default is not None:
                ranked = default.to_table().sort_by("rank").to_pylist()
                switch.set(name + DEFAULT_SUFFIX, to_json(ranked))
            switch.execute()
    except (redis.RedisError, ValueError) as error:
        raise NightrecError(f"Redis keeps what it held: {without_secrets(str(error))}") from None


def _lists(rows: ds.Dataset, owner: str) -> Iterator[tuple[str, str]]:
    """Yield each id with its list as JSON. This relies on a list's rows lying together."""
    every_row = (row for batch in rows.scanner().to_batches() for row in batch.to_pylist())
    for (id_, _, _), group in groupby(every_row, lambda r: (r[owner], r["date"], r.get("model"))):
        ranked = sorted(group, key=itemgetter("rank"))
        yield id_, to_json([{k: v for k, v in row.items() if k != owner} for row in ranked])
