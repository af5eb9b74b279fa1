"""`nightrec ingest` of a large source, and of one more day, against a source of that day alone.

The rows are `FOLDER EVENTS SOURCE...`. A source is `delta`, `ids` (daily files with an id column),
or the URL of an empty database, such as postgresql://me:secret@127.0.0.1:5432/scratch.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq
import yaml
from deltalake import write_deltalake

START, DAYS, ROUNDS = datetime.fromisoformat("2024-01-01"), 365, 3
USERS, ITEMS = 200_000, 20_000
COLUMNS = {"user": "customer", "item": "sku", "time": "at"}

Source = tuple[dict[str, Any], Callable[[pa.Table], object]]  # its settings, and how to add rows


def table(rows: list[str]) -> Iterator[list[object]]:
    root, a_day = Path(rows[0]).absolute(), int(rows[1]) // DAYS
    yield ["source", "first ingest", "one more day", "that day alone", "ratio"]
    for source in rows[2:]:
        kind, url = ("postgres", source) if "://" in source else (source, "")
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, root / kind)
            large = _project(root / kind / "large", kind, url)
            for first in range(0, DAYS, 30):
                large(pa.concat_tables(_day(n, a_day) for n in range(first, min(first + 30, DAYS))))
            whole, more, alone = _ingest(root / kind / "large"), [], []
            for number in range(DAYS, DAYS + ROUNDS):
                large(_day(number, a_day))
                more.append(_ingest(root / kind / "large"))
                _project(root / kind / f"day{number}", kind, url)(_day(number, a_day))
                alone.append(_ingest(root / kind / f"day{number}"))
        seconds = whole, median(more), median(alone)
        yield [kind, *(f"{each:.1f} s" for each in seconds), f"{seconds[1] / seconds[2]:.2f}"]


def _day(number: int, count: int) -> pa.Table:
    rng, start = np.random.default_rng(number), np.datetime64(START + timedelta(number), "s")
    return pa.table(
        {
            "id": rng.integers(0, 2**62, count),
            "customer": rng.integers(0, USERS, count),
            "sku": rng.zipf(1.2, count) % ITEMS,
            "at": (start + np.sort(rng.integers(0, 86_400, count))).astype("datetime64[us]"),
        }
    )


def _project(folder: Path, kind: str, url: str) -> Callable[[pa.Table], object]:
    (folder / "events").mkdir(parents=True)
    settings, add = _postgres(url, folder.name) if url else _files(folder / "events", kind)
    events = {"path": "events", "columns": COLUMNS} | settings
    (folder / "nightrec.yaml").write_text(yaml.safe_dump({"events": events}))
    return add


def _files(folder: Path, kind: str) -> Source:
    if kind == "delta":
        return {}, lambda rows: write_deltalake(folder, rows, mode="append")
    settings = {"columns": COLUMNS | {"id": "id"}}
    return settings, lambda rows: pq.write_table(rows, folder / f"{rows['id'][0]}.parquet")


def _postgres(url: str, name: str) -> Source:
    def add(rows: pa.Table) -> None:
        csv.write_csv(rows, text := pa.BufferOutputStream())
        with psycopg.connect(url) as database:
            with database.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(text.getvalue().to_pybytes())
            database.execute(f"CREATE INDEX IF NOT EXISTS {name}_at ON {name} (at); ANALYZE {name}")

    with psycopg.connect(url) as database:
        database.execute(f"CREATE TABLE {name} (id int8, customer int, sku int, at timestamp)")
    parts = urlsplit(url)
    login = {"table": name, "user": parts.username, "password": parts.password}
    return {
        "path": f"jdbc:postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}",
        "database": login,
    }, add


def _ingest(folder: Path) -> float:
    os.sync()
    started = time.perf_counter()
    command = [sys.executable, "-m", "pipeline", "ingest"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started
