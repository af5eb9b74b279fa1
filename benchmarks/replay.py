"""Fourteen warm nights of Online Retail after a cold one, against cold nights of the same dates.

A row is `LAST_DATE` or `LAST_DATE/N`, which trains the cold rival on every Nth night only. Time is
processor time, and NDCG@10 is on the week after each night.
"""

import time
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import numpy as np

from benchmarks.datasets import load
from benchmarks.nights import CASES, LISTS, night_and_week
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import Split, Window
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from models.registry import MODELS
from models.training.stages import WarmStart, train_stages
from models.training.trainer import TrainingOptions

NIGHTS = 14
MEASURED = ("blend", "ssept", "purs")


def table(rows: list[str]) -> Iterator[list[object]]:
    figures = ["seconds", *MEASURED]
    yield ["night", *(f"{kind} {figure}" for kind in ("warm", "cold") for figure in figures)]
    data = load("online-retail", None)
    for row in rows or ["2011-04-14"]:
        last, _, every = row.partition("/")
        starts: dict[str, WarmStart] = {}
        pairs = []
        for left in range(NIGHTS, -1, -1):
            day = date.fromisoformat(last) - timedelta(days=left)
            split, week = night_and_week(data, day, CASES["retail"])
            warm, starts = _night(split, week, starts)
            if left == NIGHTS:
                yield [day, *[""] * len(figures), *_shown(warm)]
            elif left % int(every or 1):
                yield [day, *_shown(warm), *[""] * len(figures)]
            else:
                pairs.append(warm + _night(split, week, {})[0])
                yield [day, *_shown(pairs[-1])]
        warm_mean, cold_mean = np.split(np.mean(pairs, axis=0), 2)
        yield ["warm over cold", *(f"{share:.1%}" for share in warm_mean / cold_mean)]


def _night(
    split: Split, week: Window, starts: dict[str, WarmStart]
) -> tuple[list[float], dict[str, WarmStart]]:
    """The night's figures, and what the next night starts from."""
    stages: dict[str, Any] = {}
    started = time.process_time()

    def base(stage: str) -> dict[str, Any]:
        return {n: e.model for n, own in stages.items() for e in own if e.name == stage}

    for name in LISTS:
        config = MODELS[name].config()
        stages[name] = list(
            train_stages(name, config, split, TrainingOptions(), base, starts.get(name))
        )
    seconds = time.process_time() - started
    evaluator, served = Evaluator(week), {name: stages[name][-1].model for name in LISTS}
    found = evaluator.list_metrics(Recommender(served, Policy(10, True)), MEASURED, surprise=False)
    cutoff, following = split.validation.start_time or 0, {}
    for name in ("ssept", "purs"):
        epochs = starts[name].settled_epochs if starts else stages[name][0].epochs
        following[name] = WarmStart(stages[name][0].model, cutoff, epochs)
    return [seconds, *(found[name]["ndcg_at_10"] for name in MEASURED)], following


def _shown(figures: list[float]) -> list[str]:
    return [f"{each:.4f}" if each < 1 else f"{each:.0f}" for each in figures]
