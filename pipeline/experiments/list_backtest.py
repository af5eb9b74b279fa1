"""Make each list as a past night would have under today's config, and score it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import functions as F

from models.base import Model
from models.data.dataset import Dataset
from models.data.vocabulary import UNKNOWN
from models.evaluation.list_outcomes import outcome_of
from models.evaluation.most_bought import MostBought
from models.evaluation.splits import Window
from models.ranking.recommender import Recommender
from models.ranking.top_k import Lists
from models.registry import FALLBACK
from pipeline.histories.sequences import sequences_of
from pipeline.histories.settled import newest_versions
from pipeline.project import Project
from pipeline.scoring.arrow import to_dataset
from pipeline.scoring.executors import by_market
from pipeline.scoring.intervals import bootstrap_mean, interval
from pipeline.scoring.list_policies import night_policies
from pipeline.scoring.policy import Policies
from pipeline.scoring.recipients import conditions_of, recipients
from pipeline.tables.declarations import SEQUENCES, USERS
from pipeline.tables.files import Files

SIMPLE = "simple"
USERS_AT_ONCE = 2048
Scores = dict[str, pd.DataFrame]  # by list: ndcg and value, by the id of each user with a target


class PastNight(NamedTuple):
    date: date
    sequences: Files  # as they stood, so that no later return or login is in them
    window: Window  # of the clicks that followed, on products
    users: list[str]  # some of those who clicked


@contextmanager
def past_night(project: Project, day: date, window: Window, most: int) -> Iterator[PastNight]:
    with project.locks.hold("ingest"):
        versions = newest_versions(project)
    window = replace(window, exclude_seen=False)
    rows = np.random.default_rng(0).permutation(window.rows)[:most]
    users = window.data.users.vocabulary.lookup(window.data.histories.users[rows])
    with project.tables.staged(SEQUENCES, sequences_of(project, versions, day)) as sequences:
        yield PastNight(day, sequences, window, users)


def list_scores(project: Project, past: PastNight, models: Mapping[str, Model]) -> Scores:
    """Of the lists that `treatment` gets. `rest_days` and `every` play no part."""
    policies = night_policies(project, past.date, past.sequences)
    return _scores(project, past, policies, models, project.config.publish.serve)


def simple_scores(project: Project, past: PastNight, popular: Model) -> Scores:
    """Of the user's most bought and then the best sellers, under each list's rules."""
    policies = night_policies(project, past.date, past.sequences)
    return _scores(
        project, past, policies, {FALLBACK: popular, SIMPLE: MostBought(popular)}, SIMPLE
    )


def _scores(
    project: Project, past: PastNight, policies: Policies, models: Mapping[str, Model], model: str
) -> Scores:
    whole, found = policies.recommender(models), defaultdict[str, list[pd.DataFrame]](list)
    by_rules = {None: whole} | {market: whole.in_market(market) for market in policies.by_market()}
    for market, batch in by_market(policies, _recipients(project, past), "lists"):
        recommender, names = by_rules[market], batch["lists"][0].as_py()
        data = recommender.pooled(to_dataset([batch], project.config.zone))
        lists = (_simple_lists if model == SIMPLE else _lists)(recommender, data, model, names)
        before, later = _around(past.window, data)
        for name, each in lists.items():
            outcome = outcome_of(each, recommender.policies[name], before.histories, later)
            found[name].append(pd.DataFrame(outcome._asdict(), data.users.vocabulary.ids).dropna())
    nobody = pd.DataFrame(columns=["ndcg", "value"], dtype=float)
    return {n: pd.concat(found[n] or [nobody]).sort_index() for n in project.config.all_lists}


def _lists(
    recommender: Recommender, data: Dataset, model: str, names: list[str]
) -> dict[str, Lists]:
    return recommender.all_lists(data, {model: names})[model]


def _simple_lists(
    recommender: Recommender, data: Dataset, model: str, names: list[str]
) -> dict[str, Lists]:
    """With no objective. In place of what is due, as many of the user's most bought."""
    plain = recommender.under(
        {k: replace(e, boosts={}, values={}, due=None) for k, e in recommender.given.items()}
    )
    found, due = _lists(plain, data, model, names), [n for n in names if recommender.given[n].due]
    for name, lists in _lists(recommender, data, model, due).items():
        found[name].items[lists.items == UNKNOWN] = UNKNOWN
    return found


def _recipients(project: Project, past: PastNight) -> list[pa.RecordBatch]:
    spark, config = project.spark, project.config
    wanted = spark.createDataFrame(pa.table({"user_id": pa.array(past.users, pa.string())}))
    sequences = past.sequences.frame(spark).join(F.broadcast(wanted), "user_id", "left_semi")
    users, conditions = project.tables.files(USERS), conditions_of(config, list(config.all_lists))
    rows = recipients(config, sequences, users.frame(spark), past.date, conditions).toArrow()
    return list(rows.sort_by("user_id").combine_chunks().to_batches(USERS_AT_ONCE))


def _around(window: Window, users: Dataset) -> tuple[Dataset, Dataset]:
    """These users' events before the window, and their clicks in it."""
    data = window.data
    row_of = np.zeros(len(data.users), int)
    row_of[data.histories.users] = np.arange(len(data.histories))
    rows = row_of[users.users.map_to(data.users.vocabulary)]
    own = replace(window, data=data.take(rows), first=window.first[rows], stop=window.stop[rows])
    return own.before, data.with_histories(own.histories.between(own.first, own.stop).clicks)


def compared(ours: pd.DataFrame, other: pd.DataFrame, has_value: bool) -> dict[str, Any]:
    """A list's means for each user beside another's. The leads are on the users that both have."""
    leads = (ours - other).dropna()
    found: dict[str, Any] = {"users": len(ours), "half_width": {}, "other": {}, "lead": {}}
    for metric in ("ndcg", "value"):
        own, theirs, lead = (
            estimate(each[metric].to_numpy())
            if len(each) and (has_value or metric == "ndcg")
            else None
            for each in (ours, other, leads)
        )
        found[metric], found["half_width"][metric] = own.values() if own else (None, None)
        found["other"][metric], found["lead"][metric] = theirs and theirs["mean"], lead
    return found


def estimate(per_user: np.ndarray) -> dict[str, Any]:
    mean, half_width = interval([bootstrap_mean(per_user)])
    return {"mean": mean, "half_width": half_width}
