"""Rank by the live release and today's rules: a file of requests on Spark, or a single one here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyspark.sql import functions as F

from models.artifacts import load_model
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.releases.entries import Serving
from pipeline.releases.live_night import live_night
from pipeline.releases.stages import served_stages
from pipeline.runs.context import Night
from pipeline.runtime.locks import IN_USE
from pipeline.runtime.spark import spark_schema
from pipeline.scoring.arms import arms_of
from pipeline.scoring.arrow import HISTORY_COLUMNS
from pipeline.scoring.executors import ASKED
from pipeline.scoring.job import ship
from pipeline.scoring.policy import Policies, markets_of, policy_fingerprint, todays_policy
from pipeline.scoring.products import products_of, with_clicks
from pipeline.scoring.requests import MOST_ITEMS, RANKED, answers, request_rows
from pipeline.scoring.training_data import sequence_files
from pipeline.sources.request_files import read_requests
from pipeline.tables.declarations import LIVE_BOUGHT_TOGETHER, SEQUENCES, TEXT, USERS, Table

ANSWERS = Table(
    "scratch", "Answers to requests.", dict(zip(RANKED.names, RANKED.types, strict=True))
)
REQUESTS_PER_TASK = 2000
NEEDED = ("item_ids", "clicked", "event_times")  # empty for a user who has no history


def _policies(night: Night) -> Policies:
    """Given items are all ordered, the seen ones too. Only the rules on single items apply."""
    project, main = night.project, todays_policy(night.project)
    asked = Policy(main.k, False, replace(main.items, max_per_category=None))
    products = with_clicks(products_of(project), sequence_files(night))
    return Policies(main, products, {ASKED: asked}, markets=markets_of(project))


def _with_models(live: Serving, requests: pa.RecordBatch) -> pa.RecordBatch:
    """Add the model of each user's arm."""
    users, models = requests["user_id"].to_pylist(), [live.model] * len(requests)
    if experiment := live.experiment:
        arms, model_of = (
            zip(users, arms_of(experiment, users), strict=True),
            experiment.models(live.model),
        )
        models = [model_of[arm] if user else live.model for user, arm in arms]
    return requests.append_column("model", pa.array(models, TEXT))


@contextmanager
def ranked_file(project: Project, path: str) -> Iterator[ds.Dataset]:
    """The answers to a file of requests, for as long as the block lasts."""
    with project.locks.hold(IN_USE, shared=True), project.storage.scratch() as scratch:
        (night, live), spark = live_night(project), project.spark
        requests = read_requests(project, path, scratch, MOST_ITEMS)
        histories = sequence_files(night).frame(spark).select(*HISTORY_COLUMNS)
        users = project.tables.files(USERS).frame(spark).select("user_id", "market")
        rows = requests.join(histories, "user_id", "left").join(users, "user_id", "left")
        empty = {n: F.coalesce(n, F.array().cast(histories.schema[n].dataType)) for n in NEEDED}
        rows = rows.withColumns(empty).repartition(
            requests.count() // REQUESTS_PER_TASK + 2, "request_id"
        )
        shipped = ship(night, served_stages(night, live.release, scratch), _policies(night))
        answer = partial(
            request_rows,
            shipped,
            now=night.end_time - 1,
            together=project.tables.files(LIVE_BOUGHT_TOGETHER),
        )
        found = rows.sortWithinPartitions("request_id").mapInArrow(
            lambda batches: answer(map(partial(_with_models, live), batches)), spark_schema(RANKED)
        )
        with project.tables.staged(
            ANSWERS, found.sortWithinPartitions("request_id", "rank")
        ) as staged:
            yield staged.dataset()


class LocalRanker:
    """It keeps the live release in memory until the release, the rules or the histories change."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._loaded: object = None
        self._by_market: dict[str | None, Recommender] = {}

    def __call__(self, user: str, items: Sequence[str], basket: Sequence[str]) -> pa.Table:
        if max(len(items), len(basket)) > MOST_ITEMS:
            raise InputError(f"A request may name {MOST_ITEMS:,} items.\nAsk for fewer at a time.")
        project, is_theirs = self.project, pc.field("user_id") == user
        with project.locks.hold(IN_USE, shared=True):
            night, live = live_night(project)
            self._load(night, live)
            found = sequence_files(night).dataset().to_table(HISTORY_COLUMNS, is_theirs).to_pylist()
            markets = project.tables.files(USERS).dataset().to_table(["market"], is_theirs)[0]
        if (market := next(iter(markets.to_pylist()), None)) not in self._by_market:
            self._by_market[market] = self._by_market[None].in_market(market)
        history = found[0] if found else {"user_id": user} | {name: [] for name in NEEDED}
        request = pa.RecordBatch.from_pylist([history], SEQUENCES.schema)
        for name, ids in (("items", items), ("basket", basket)):
            request = request.append_column(name, pa.array([ids], pa.list_(TEXT)))
        request = _with_models(live, request.append_column("request_id", pa.array([""])))
        rows = answers(
            self._by_market[market],
            request,
            project.config.zone,
            night.end_time - 1,
            project.tables.files(LIVE_BOUGHT_TOGETHER),
        )
        return pa.Table.from_batches(rows, RANKED).select(["item_id", "score"])

    def _load(self, night: Night, live: Serving) -> None:
        versions = night.table_versions(SEQUENCES)
        if (
            wanted := (live, night.date, versions, policy_fingerprint(self.project))
        ) != self._loaded:
            with self.project.storage.scratch() as scratch:
                folders: dict[str, Path] = served_stages(night, live.release, scratch)
                models = {name: load_model(folder) for name, folder in folders.items()}
            self._by_market, self._loaded = {None: _policies(night).recommender(models)}, wanted
