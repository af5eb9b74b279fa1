"""Nights trained with default settings, each with the window that it is measured on.

A row is a case's name, or `NAME@DATE` for another night. Trained models are kept in .benchmarks/.
"""

from datetime import date
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.datasets import KEPT, load
from models.artifacts import load_model, save_model
from models.base import Model
from models.data.dataset import Dataset
from models.data.histories import SECONDS_PER_DAY
from models.data.local_time import end_of_day
from models.evaluation.splits import Split, Window, between_times, by_time, user_fraction
from models.registry import MODELS
from models.training.stages import train_stages
from models.training.trainer import TrainingOptions
from pipeline.runs.fingerprints import code_version

LISTS = ("ssept", "purs", "popular", "blend")
WITHOUT_NETWORKS = ("popular", "blend")
MIN_USERS = 50


class Case(NamedTuple):
    data: str
    threshold: float | None
    exclude_seen: bool
    date: str | None  # None: no calendar; each user's last 20% is held out
    days: int = 7
    day_start: int = 0  # seconds after midnight UTC


CASES = {
    "movietweetings": Case("movietweetings", 7, True, "2013-08-24"),
    "retail": Case("online-retail", None, True, "2011-11-30"),
    "retail-repeats": Case("online-retail", None, False, "2011-11-30"),
    "journey": Case("complete-journey", None, False, "2017-12-04"),
    "tmall": Case("tmall-brands", None, False, "2013-08-08"),
    "steam": Case("steam-reviews", None, True, "2017-12-10"),
    "beauty": Case("amazon-beauty", None, True, "2014-07-01"),
    "globo": Case("globo-news", None, True, "2017-10-11", days=1, day_start=3 * 3600),
    "ta-feng": Case("ta-feng", None, False, "2001-02-21"),
    "brunch": Case("brunch-articles", None, True, "2019-01-24"),
    "ml-100k": Case("ml-100k", 3.5, True, None),
}


def trained_night(row: str, names: tuple[str, ...] = LISTS) -> tuple[dict[str, Model], Window]:
    (split, stage, window), folders = plan_of(row), night_folders(row, names)
    options = TrainingOptions(exclude_seen=window.exclude_seen, show_progress=True)
    for name, folder in folders.items():
        config = MODELS[name].config()
        if not (folder / "served").exists():
            base = partial(stage_of, {each: folders[each] for each in config.base_models(names)})
            for each in train_stages(name, config, split, options, base):
                save_model(name, each.model, folder / each.name)
    return stage_of(folders, stage), window


def night_folders(row: str, names: tuple[str, ...]) -> dict[str, Path]:
    night = KEPT / f"{row if '@' in row else f'{row}@{CASES[row].date}'}-{code_version()}"
    return {n: night / "-".join([n, *MODELS[n].config().base_models(names)]) for n in names}


def stage_of(folders: dict[str, Path], stage: str) -> dict[str, Model]:
    return {name: load_model(folder / stage) for name, folder in folders.items()}


def plan_of(row: str) -> tuple[Split, str, Window]:
    """What to train on, and which stage to measure on which window."""
    name, _, day = row.partition("@")
    case = CASES[name]
    data = load(case.data, case.threshold)
    if case.date is None:
        split = user_fraction(data, 0.2, case.exclude_seen)
        return split, "holdout", split.test
    night = date.fromisoformat(day or case.date)
    split, week = night_and_week(data, night, case)
    return split, "served", week


def night_and_week(data: Dataset, day: date, case: Case) -> tuple[Split, Window]:
    """A night's split, and the days after it."""
    end = end_of_day(day) + case.day_start
    week = between_times(data, end, end + case.days * SECONDS_PER_DAY, case.exclude_seen)
    return by_time(week.before, end, case.days, MIN_USERS, case.exclude_seen), week
