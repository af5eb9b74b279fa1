"""The live night's lists under another config, beside those that are live. It changes nothing."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from pyspark.sql import functions as F

from models.artifacts import load_model
from models.data.histories import SECONDS_PER_DAY
from models.device import prepare_process
from models.evaluation.splits import Window
from models.ranking.rules import MAIN
from pipeline.config import Config
from pipeline.experiments.cold_training import DONE, train_cold, training_keys
from pipeline.experiments.list_backtest import Scores, compared, list_scores, past_night
from pipeline.experiments.list_changes import list_changes
from pipeline.experiments.trial_home import trial_night
from pipeline.project import Project
from pipeline.releases.entries import Release, Serving
from pipeline.releases.live_night import live_night
from pipeline.releases.registry import Registry
from pipeline.releases.served import served_copies
from pipeline.releases.stages import served_stages
from pipeline.releases.weekly import carried_lists
from pipeline.report import render
from pipeline.report.profiles import titles_of
from pipeline.runs.context import Night
from pipeline.runs.results import SequencesResult
from pipeline.runtime.locks import IN_USE
from pipeline.runtime.places import Place, fetched, upload
from pipeline.scoring.counts import NightCounts
from pipeline.scoring.training_data import load_split, read_sequences, sequence_files
from pipeline.steps.publish import policies_of, staged_lists
from pipeline.tables.declarations import LIVE, LIVE_LISTS, SERVED
from pipeline.tables.erasure_key import hash_of

log = logging.getLogger(__name__)

BACKTEST_USERS = 5000


class Weights(NamedTuple):
    stages: dict[str, Path]  # by model, the folder of its stages
    served: Callable[[], dict[str, Path]]  # each one's `served` stage, with the night's counts
    counted_for: Night


def preview(project: Project, other: Config) -> tuple[dict[str, Any], Place]:
    """What `--json` prints, and the page's path."""
    with project.locks.hold(IN_USE, shared=True), ExitStack() as stack:
        (night, live), scratch = live_night(project), stack.enter_context(project.storage.scratch())
        prepare_process(other.thread_count)
        trial, content = stack.enter_context(trial_night(night, other))
        today = _live_weights(night, live.release, scratch)
        trained = _to_train(night, live.release, trial, content)
        weights = _trained(trial, content, trained, today, scratch) if trained else today
        lists, checks = _lists(night, live, trial, weights, stack)
        found = {
            "date": str(night.date),
            "trained": trained,
            "lists": lists,
            "gate": _gate(checks),
            "backtest": _backtest(night, today, trial, weights),
        }
        examples = {name: each.pop("examples") for name, each in lists.items()}
        return found, _write_page(night, trial, found, examples)


def _live_weights(night: Night, release: Release, scratch: Path) -> Weights:
    registry = Registry(night.project)
    stages = {name: registry.fetch(name, v, scratch) / name for name, v in release.versions.items()}
    return Weights(stages, lambda: served_stages(night, release, scratch), night)


def _to_train(night: Night, release: Release, trial: Night, content: str) -> list[str]:
    """Nothing, or all models but the networks that the change leaves as they are."""
    now = training_keys(night, night.result(SequencesResult).content)
    wanted = training_keys(trial, content)
    same = {name for name in release.versions if name in now and now[name] == wanted.get(name)}
    if same >= wanted.keys():
        log.info("The change needs no training.")
        return []
    names = [name for name in wanted if name not in same or name not in trial.config.networks]
    log.info("The change needs training, of %s. No version is registered.", ", ".join(names))
    return names


def _trained(trial: Night, content: str, names: list[str], live: Weights, scratch: Path) -> Weights:
    storage, keys = trial.project.storage, training_keys(trial, content)
    for name in keys.keys() - names:
        upload(live.stages[name], storage.path(keys[name]))
        storage.write_json(f"{keys[name]}/{DONE}", {"format": 1})
    train_cold(trial, read_sequences(sequence_files(trial), trial.config.zone), content)
    stages = {name: fetched(storage.path(key), scratch) for name, key in keys.items()}
    return Weights(stages, lambda: {name: at / "served" for name, at in stages.items()}, trial)


def _lists(
    night: Night, live: Serving, trial: Night, weights: Weights, stack: ExitStack
) -> tuple[dict[str, dict[str, Any]], list[dict[str, Any]]]:
    """Each list's changes, and the gate's results."""
    tables, spark, config = night.project.tables, night.project.spark, trial.config
    (home := copy(night.project)).config = config
    carried = carried_lists(replace(night, project=home))
    folders = {name: at for name, at in weights.served().items() if name in config.model_settings}
    release = Release(night.date, dict.fromkeys(folders, "preview"))
    main, named, results = staged_lists(trial, release, folders, policies_of(trial), carried, stack)
    serving = live._replace(model=config.publish.serve, experiment=config.experiment)
    copies = served_copies(serving, None if MAIN in carried else main, named)
    made = stack.enter_context(trial.project.tables.staged(SERVED, copies)).frame(spark)
    before = tables.files(LIVE).frame(spark).withColumn("list", F.lit(MAIN))
    before = before.unionByName(tables.files(LIVE_LISTS).frame(spark))
    after = made.select(before.columns).union(before.where(F.col("list").isin(list(carried))))
    found = list_changes(before, after)
    empty = {
        "users": 0,
        "rows": 0,
        "changed_share": 0.0,
        "gaining": [],
        "losing": [],
        "examples": [],
    }
    return {n: found.get(n, dict(empty)) for n in [*config.all_lists, *found]}, [
        each.summary() for each in results
    ]


def _gate(checks: list[dict[str, Any]]) -> dict[str, Any]:
    notable = [each for each in checks if each["status"] in ("failed", "warned")]
    return {
        "status": min((each["status"] for each in notable), default="passed"),
        "checks": notable,
    }


def _backtest(night: Night, today: Weights, trial: Night, other: Weights) -> dict[str, Any] | None:
    """Both configs on the night's test window, by the stages that have not trained on it."""
    ours = load_split(night).test
    theirs = ours if other is today else load_split(trial).test
    if ours.start_time is None or ours.start_time != theirs.start_time or not len(ours.rows):
        log.warning("There is no backtest, as the two configs share no test window in time.")
        return None
    day = night.date + timedelta((ours.start_time - night.end_time) // SECONDS_PER_DAY)
    if other is today:
        now, then = _scores(today, ours, day, night, trial)
    else:
        (now,), (then,) = _scores(today, ours, day, night), _scores(other, theirs, day, trial)
    has_value, nobody = trial.config.has_values, then[MAIN][:0]
    lists = {name: compared(each, now.get(name, nobody), has_value) for name, each in then.items()}
    return {"date": str(day), "lists": lists}


def _scores(weights: Weights, window: Window, day: date, *nights: Night) -> list[Scores]:
    counter = NightCounts(weights.counted_for)
    models = {
        name: load_model(folder / "holdout").recounted(window.before, counter)
        for name, folder in weights.stages.items()
    }
    with past_night(weights.counted_for.project, day, window, BACKTEST_USERS) as past:
        return [list_scores(each.project, past, models) for each in nights]


def _write_page(
    night: Night, trial: Night, found: dict[str, Any], examples: dict[str, list[dict[str, Any]]]
) -> Place:
    """It also gives the items that gain and lose their titles."""
    movers = [e for each in found["lists"].values() for e in each["gaining"] + each["losing"]]
    places = [place for own in examples.values() for user in own for place in user["places"]]
    ids = {e["item_id"] for e in movers} | {
        p[s] for p in places for s in ("before", "after") if p[s]
    }
    titles = titles_of(trial.project.tables, ids, night.date)
    for each in movers:
        each["title"] = titles.get(each["item_id"], each["item_id"])
    names = {"name": night.config.name, "other": trial.config.file.name}
    page = render("preview.html", **found, **names, examples=examples, titles=titles, hash=hash_of)
    night.project.storage.write(key := f"reports/{night.date}-preview.html", page)
    return night.project.storage.path(key)
