"""A small project after 1,000 nights with weekly prunes, against itself after 10.

The rows are `FOLDER [NIGHTS]`. The aged projects stay in the folder, so a second run only times.
It trains no network, which would hide what the platform costs.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import numpy as np
import yaml

from benchmarks.copied_nights import copy_nights
from pipeline.config import load_config
from pipeline.histories.clicks import update_clicks
from pipeline.maintenance.prune import prune
from pipeline.night import run_night, run_undated_steps
from pipeline.project import Project
from pipeline.tables.declarations import EVENTS

START, HISTORY_DAYS = date(2022, 1, 1), 28
USERS, ITEMS, EVENTS_A_DAY, EVENTS_BEFORE = 300, 200, 10, 20_000
YOUNG, WEEK = 10, 7
CONFIG = {
    "events": {"path": "events", "columns": {"user": "user", "item": "item", "time": "time"}},
    "models": {"popular": {}},
    "retention": {"replaced_days": 0},  # this age goes by the clock, which stands still here
    "threads": 1,
}
COMMANDS = {"run": 3, "status": 9, "show u1": 9, "rollback": 5}  # and how often each is timed
AREAS = ("tables/events", "tables/*/_delta_log", "tables", "nights", "mlflow", "")


def table(rows: list[str]) -> Iterator[list[object]]:
    root, nights = Path(rows[0]).absolute(), int(rows[1]) if rows[1:] else 1000
    ages = [YOUNG, nights // 5, nights]
    if not (root / str(nights)).exists():
        _age(root, ages)
    yield ["", *(f"night {age}" for age in ages), "last over first"]
    for command, times in COMMANDS.items():
        rounds = [[_seconds(root, age, command) for age in ages] for _ in range(times)]
        seconds = [median(each) for each in zip(*rounds, strict=True)]
        yield [command, *(f"{each:.2f} s" for each in seconds), f"{seconds[-1] / seconds[0]:.2f}"]
    for area in AREAS:
        yield [area or "home", *(_disk(root / str(age) / "warehouse", area) for age in ages), ""]


def _age(root: Path, ages: list[int]) -> None:
    """Leave a copy of the project at each age: three real nights after a prune, like night 10."""
    folder, night = root / "ageing", 0
    export_history(folder)
    (folder / "nightrec.yaml").write_text(yaml.safe_dump(CONFIG))
    project = Project(load_config(folder / "nightrec.yaml"))
    for age in ages:
        last_prune = age - YOUNG % WEEK
        while night < age:
            is_real = night < YOUNG or night >= last_prune
            stop = night + 1 if is_real else min(night + WEEK, last_prune)
            days = [export_day(folder, each) for each in range(night + 1, stop + 1)]
            if is_real:
                run_night(project, days[0])
            else:
                run_undated_steps(project)
                update_clicks(project, project.tables.version(EVENTS))
                copy_nights(project, days)
            if not is_real or stop == WEEK:
                _prune_a_week_later(project)
            night = stop
        shutil.copytree(folder, root / str(age))


def export_history(folder: Path) -> None:
    (folder / "events").mkdir(parents=True)
    for back in range(HISTORY_DAYS):  # the gates look at the last four weeks
        export_day(folder, -back)
    export_day(folder, -HISTORY_DAYS, EVENTS_BEFORE)


def export_day(folder: Path, night: int, count: int = EVENTS_A_DAY) -> date:
    day, rng = START + timedelta(days=night), np.random.default_rng(night + HISTORY_DAYS)
    users, items = rng.integers(0, USERS, count), rng.zipf(1.2, count) % ITEMS
    seconds = rng.integers(10, 60, count)
    lines = (f"u{u},i{i},{day} 12:00:{s}\n" for u, i, s in zip(users, items, seconds, strict=True))
    (folder / f"events/{day}.csv").write_text("user,item,time\n" + "".join(lines))
    return day


def _prune_a_week_later(project: Project) -> None:
    for path in project.config.home_path.glob("tables/*/_delta_log/*"):
        earlier = path.stat().st_mtime - timedelta(days=WEEK).total_seconds()
        os.utime(path, (earlier, earlier))
    list(prune(project, dry_run=False))


def _seconds(root: Path, age: int, command: str) -> float:
    """Time a command in a process of its own, on a copy that has the next day's file."""
    shutil.rmtree(root / "ageing")
    folder = shutil.copytree(root / str(age), root / "ageing")  # where it was made
    export_day(folder, age + 1)
    os.sync()
    started = time.perf_counter()
    arguments = [sys.executable, "-m", "pipeline", *command.split()]
    subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def _disk(home: Path, area: str) -> str:
    sizes = [path.stat().st_size for path in home.glob(f"{area or '.'}/**/*") if path.is_file()]
    return f"{len(sizes):,} files, {sum(sizes) / 1e6:.1f} MB"
