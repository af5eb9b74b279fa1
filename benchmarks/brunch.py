"""Nights on Brunch through `nightrec run`: each step's processor time and memory, and the lists.

A row is words joined by commas: `all` or `tenth` of the users; `alone`, for no networks; `new`, for
an item file that lists next week's articles too; `warm`, for the next night as well.
"""

import re
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from shutil import rmtree

import numpy as np
import pandas as pd
import psutil
import yaml

from benchmarks.datasets import KEPT, data_folder
from models.evaluation.metrics import ndcg
from pipeline.config import load_config
from pipeline.project import Project
from pipeline.tables.declarations import LIVE

NIGHT, K = date(2019, 1, 24), 10
STEP_LINE = re.compile(r"\d{4}-\d\d-\d\d (\w+|train \w+)$")


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["row", "night", "step", "seconds", "processor seconds", "peak GB"]
    for row in rows or ("all,warm", "all,alone", "tenth"):
        events, folder = _write_shop(words := row.split(","), KEPT / f"brunch-{row}")
        for night in (NIGHT, NIGHT + timedelta(1))[: 1 + ("warm" in words)]:
            meter = Meter(folder, night)
            for step, seconds in meter.seconds.items():
                figures = (
                    f"{seconds:.0f}",
                    f"{meter.processor[step]:.0f}",
                    f"{meter.peaks[step]:.1f}",
                )
                yield [row, night, step, *figures]
            yield [row, night, _quality(folder, events, night), "", "", ""]


def _end_of(night: date) -> pd.Timestamp:
    return pd.Timestamp(night + timedelta(1), tz="UTC")


def _write_shop(words: list[str], folder: Path) -> tuple[pd.DataFrame, Path]:
    rmtree(folder, ignore_errors=True)
    (folder / "events").mkdir(parents=True)
    events, items = (
        pd.read_parquet(data_folder() / "brunch-articles" / f"{name}.parquet")
        for name in ("events", "items")
    )
    events = events[events["user"] % 10 == 0] if "tenth" in words else events
    known = events[events["time"] < _end_of(NIGHT + timedelta(7 * ("new" in words)))]
    items[items["item"].isin(known["item"])].to_parquet(folder / "items.parquet")
    events.to_parquet(folder / "all.parquet")
    config: dict[str, object] = {
        "events": {"path": "events", "columns": {"user": "user", "item": "item", "time": "time"}},
        "items": {"path": "items.parquet", "columns": {"item": "item"}, "features": ["author"]},
    }
    config |= {"models": {"popular": {}}} if "alone" in words else {}
    (folder / "nightrec.yaml").write_text(yaml.safe_dump(config))
    return events, folder


class Meter:
    """Delivers the events up to a night and runs it, while it watches all the run's processes."""

    def __init__(self, folder: Path, night: date) -> None:
        self.step, self.peaks = "ingest", dict[str, float]()
        self.seconds, self.processor = (
            defaultdict[str, float](float),
            defaultdict[str, float](float),
        )
        first = _end_of(night - timedelta(1 if night > NIGHT else 1000))
        new = [("time", ">=", first), ("time", "<", _end_of(night))]
        pd.read_parquet(folder / "all.parquet", filters=new).to_parquet(
            folder / f"events/{night}.parquet"
        )
        command = [sys.executable, "-m", "pipeline", "run", "--date", str(night)]
        with psutil.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as run:
            (watcher := threading.Thread(target=self._watch, args=(run,))).start()
            for line in run.stderr:
                sys.stderr.write(line)
                if found := STEP_LINE.search(line):
                    self.step = found[1]
            watcher.join()
        if run.returncode:
            raise SystemExit(f"The night {night} failed.")

    def _watch(self, run: psutil.Popen) -> None:
        used, then = dict[int, float](), time.perf_counter()
        while run.poll() is None:
            before, memory = sum(used.values()), 0
            with suppress(psutil.NoSuchProcess):
                for process in (run, *run.children(recursive=True)):
                    used[process.pid] = sum(process.cpu_times()[:2])
                    memory += process.memory_full_info().pss
            waited = -then + (then := time.perf_counter())
            for step in (self.step, "night"):
                self.seconds[step] += waited
                self.processor[step] += sum(used.values()) - before
                self.peaks[step] = max(self.peaks.get(step, 0), memory / 1e9)
            time.sleep(1)


def _quality(folder: Path, events: pd.DataFrame, night: date) -> str:
    """NDCG@10 of `live` on the next seven days' first reads, of the users known by the night."""
    tables = Project(load_config(folder / "nightrec.yaml")).tables
    live = tables.files(LIVE).dataset().to_table(["user_id", "item_id", "rank"]).to_pandas()
    live = live.astype({"user_id": int, "item_id": int}).set_axis(["user", "item", "rank"], axis=1)
    firsts = events.groupby(["user", "item"], as_index=False)["time"].min()
    past = firsts[firsts["time"] < _end_of(night)]
    is_next = firsts["time"].between(_end_of(night), _end_of(night + timedelta(7)), "left")
    truth = firsts[is_next & firsts["user"].isin(past["user"])]
    users, counts = np.unique(truth["user"], return_counts=True)
    found, hits = truth.merge(live), np.zeros((len(users), K), bool)
    hits[np.searchsorted(users, found["user"]), found["rank"] - 1] = True
    places, new_hits = (1 - each["item"].isin(past["item"]).mean() for each in (live, found))
    return (
        f"{len(live) // K:,} lists; NDCG@10 {ndcg(hits, counts).mean():.4f} on {len(users):,} "
        f"users; new items have {places:.1%} of the places and {new_hits:.1%} of the hits"
    )
