"""Make past nights' lists, blind to what followed, and score them on the days that followed."""

import logging
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd

from models.base import Model
from models.data.dataset import Dataset
from models.data.vocabulary import UNKNOWN
from models.device import prepare_process
from models.evaluation.evaluator import Evaluator
from models.evaluation.most_bought import most_bought
from models.evaluation.segments import cold_start_hits, ndcg_by_segment
from models.evaluation.splits import Window, between_times
from models.ranking.recommender import Recommender
from models.ranking.variants import for_products
from models.registry import FALLBACK
from pipeline.errors import InputError
from pipeline.experiments.cold_training import stage_of, train_cold
from pipeline.experiments.list_backtest import list_scores, past_night, simple_scores
from pipeline.histories.days import Days
from pipeline.histories.sequences import sequences_of
from pipeline.histories.settled import newest_versions
from pipeline.night import run_undated_steps
from pipeline.project import Project
from pipeline.runs.context import Night
from pipeline.runtime.locks import IN_USE
from pipeline.runtime.memory import release_memory
from pipeline.scoring.policy import todays_policy
from pipeline.scoring.products import products_of
from pipeline.scoring.training_data import (
    read_sequences,
)
from pipeline.tables.declarations import SEQUENCES

log = logging.getLogger(__name__)

OWN = "own"  # the items that each user clicked on most days, filled up with the popular ones


@dataclass(frozen=True)
class Week:
    """One night's lists, measured on the `evaluation.days` after it."""

    date: date
    users: int
    ndcg: dict[str, dict[str, np.ndarray]]  # by model and segment, for each user
    hits: dict[str, tuple[int, int]]  # by model: on cold-start items, and in all
    lists: dict[str, tuple[pd.DataFrame, pd.DataFrame]]  # its scores, and the simple list's


def backtest(project: Project, last: date | None, weeks: int) -> list[Week]:
    """Oldest first. It ingests, and keeps the models that it trains; no night counts as run."""
    run_undated_steps(project)
    horizon, found = timedelta(days=project.config.evaluation.days), []
    with project.locks.hold(IN_USE, shared=True):
        dates = _dates(project, last, weeks, horizon)
        has_visitors = any(each.columns.visitor is not None for each in project.config.events)
        prepare_process(project.config.thread_count)
        for day in dates:
            if day == dates[0] or has_visitors:  # a later login must not reach this week
                data, days = _events_up_to(project, day, dates[-1] + horizon)
            night = Night(project, day, backfill=True)
            ends = night.end_time, Night(project, day + horizon).end_time
            window = between_times(data, *ends, project.config.publish.exclude_seen)
            if len(window.rows):
                found.append(_week(night, window, days.content(day)))
            else:
                log.warning("%s is left out: nobody who was known by then clicked afterwards", day)
    if not found:
        raise InputError(
            f"No user with an event by {dates[-1]} clicked in the {horizon.days} days after it.\n"
            "Name another date with --to, or raise evaluation.days."
        )
    return found


def _dates(project: Project, last: date | None, weeks: int, horizon: timedelta) -> list[date]:
    latest = project.latest_day()
    if last and last >= latest:
        raise InputError(
            f"--to {last} leaves no day to score on, as the events end on {latest}.\n"
            f"Name {latest - horizon} or an earlier date."
        )
    last = last or latest - horizon
    if last + horizon > latest:
        log.warning("only %s of %s days follow %s", (latest - last).days, horizon.days, last)
    return [last - back * horizon for back in reversed(range(weeks))]


def _events_up_to(project: Project, day: date, until: date) -> tuple[Dataset, Days]:
    with project.locks.hold("ingest"):
        versions, days = newest_versions(project), Days.of(project)
    with project.tables.staged(SEQUENCES, sequences_of(project, versions, day, until)) as rows:
        data = read_sequences(rows, project.config.zone)
    release_memory(project.spark)
    return products_of(project).pooled(data).continuing(), days


def _week(night: Night, window: Window, content: str) -> Week:
    evaluator = Evaluator(window, night.config.evaluation.max_users)
    project, most = night.project, night.config.evaluation.max_users
    keys = train_cold(night, window.before, content)
    models = stage_of(project.storage, keys, "served")
    lists = lists_of(night, evaluator, models)
    with past_night(project, night.date, window, most) as past:
        own, simple = (
            list_scores(project, past, models),
            simple_scores(project, past, models[FALLBACK]),
        )
    return Week(
        night.date,
        len(evaluator.truth),
        {name: ndcg_by_segment(evaluator, items) for name, items in lists.items()},
        {name: cold_start_hits(evaluator, items) for name, items in lists.items()},
        {name: (own[name], simple[name]) for name in own},
    )


def lists_of(night: Night, evaluator: Evaluator, models: dict[str, Model]) -> dict[str, np.ndarray]:
    """By model, its first `evaluation.k` items [users, K] under today's item rules."""
    k = night.config.evaluation.k
    policy = for_products(todays_policy(night.project), products_of(night.project))
    lists = evaluator.ranked(Recommender(models, policy), models)
    if not evaluator.window.exclude_seen:
        lists[OWN] = _filled(most_bought(evaluator, k), lists[FALLBACK])
    padding = np.full((len(evaluator.truth), k), UNKNOWN)
    return {name: np.hstack([items, padding])[:, :k] for name, items in lists.items()}


def _filled(items: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each row's items, and then those of `others` that it lacks."""
    is_listed = (others[:, :, None] == items[:, None]).any(axis=2)
    both = np.hstack([items, np.where(is_listed, UNKNOWN, others)])
    return np.take_along_axis(both, np.argsort(both == UNKNOWN, axis=1, kind="stable"), axis=1)
