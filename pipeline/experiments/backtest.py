"""Make past nights' lists, blind to what followed, and score them on the days that followed."""

import logging
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

import numpy as np

from models.artifacts import save_model
from models.base import Model
from models.data.dataset import Dataset
from models.data.vocabulary import UNKNOWN
from models.device import choose_device, prepare_process
from models.evaluation.evaluator import Evaluator
from models.evaluation.most_bought import most_bought
from models.evaluation.segments import cold_start_hits, ndcg_by_segment
from models.evaluation.splits import Window, between_times
from models.ranking.recommender import Recommender
from models.ranking.variants import for_products
from models.registry import FALLBACK
from models.training.stages import train_stages
from models.training.trainer import TrainingOptions
from pipeline.config.own_models import own_model_digest
from pipeline.errors import InputError
from pipeline.experiments.setup import stored_model
from pipeline.histories.days import Days
from pipeline.histories.sequences import sequences_of
from pipeline.histories.settled import newest_versions
from pipeline.night import run_undated_steps
from pipeline.project import Project
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import fingerprint
from pipeline.runtime.locks import IN_USE
from pipeline.runtime.memory import release_memory
from pipeline.runtime.places import Mirror
from pipeline.runtime.storage import Storage
from pipeline.scoring.policy import todays_policy
from pipeline.scoring.products import products_of
from pipeline.scoring.training_data import (
    for_training,
    read_sequences,
    snapshots_content,
    split_of,
    with_catalogue,
)
from pipeline.steps.sequences import Sequences
from pipeline.steps.train import Train
from pipeline.tables.declarations import SEQUENCES

log = logging.getLogger(__name__)

OWN = "own"  # the items that each user clicked on most days, filled up with the popular ones


@dataclass(frozen=True)
class Week:
    """One night's lists, measured on the `evaluation.days` after it."""

    date: date
    users: int
    ndcg: dict[str, dict[str, np.ndarray]]  # by list and segment, for each user
    hits: dict[str, tuple[int, int]]  # by list: on cold-start items, and in all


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
    lists = lists_of(night, evaluator, content)
    return Week(
        night.date,
        len(evaluator.truth),
        {name: ndcg_by_segment(evaluator, items) for name, items in lists.items()},
        {name: cold_start_hits(evaluator, items) for name, items in lists.items()},
    )


def lists_of(night: Night, evaluator: Evaluator, content: str) -> dict[str, np.ndarray]:
    """By list, the first `evaluation.k` items [users, K] that the night would have published."""
    k, models = night.config.evaluation.k, _trained(night, evaluator.window.before, content)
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


def _trained(night: Night, past: Dataset, content: str) -> dict[str, Model]:
    """The `served` stages of a cold night. What is stored for the same inputs is not trained."""
    project, config, storage = night.project, night.config, night.project.storage
    split = split_of(night, for_training(project, past, night.date))
    keys: dict[str, str] = {}
    data = content, Sequences.version, config.clicks, config.timezone, snapshots_content(project)
    for step in Train.instances(config):
        name, base_keys = step.model, {each: keys[each] for each in step.needs_models(config)}
        digest = fingerprint(
            data, step.version, step.inputs(night), base_keys, own_model_digest(config, name)
        )
        keys[name] = key = night.key("backtest", f"{name}-{digest}")
        with project.locks.hold(f"{night.date}-backtest"), storage.scratch() as scratch:
            if storage.read_json(f"{key}/training.json"):
                continue
            log.info("backtest %s: train %s", night.date, name)
            folder = Mirror(storage.path(key), scratch)
            options = TrainingOptions(
                config.seed,
                choose_device(config.device),
                config.publish.exclude_seen,
                checkpoints=folder.path / "checkpoints",
                on_checkpoint=folder.push,
                show_progress=True,
            )
            settings, base = config.model_settings[name], partial(_stage_of, storage, base_keys)
            fit, holdout, served = train_stages(name, settings, split, options, base)
            for stage in (fit, holdout):
                save_model(name, stage.model.with_counts(None), folder.path / stage.name)
            save_model(name, with_catalogue(project, served.model), folder.path / "served")
            folder.push()
            storage.write_json(f"{key}/training.json", {"format": 1, "curve": fit.curve})
            storage.delete(f"{key}/checkpoints")
    return _stage_of(storage, keys, "served")


def _stage_of(storage: Storage, keys: dict[str, str], stage: str) -> dict[str, Model]:
    return {name: stored_model(storage, f"{key}/{stage}") for name, key in keys.items()}
