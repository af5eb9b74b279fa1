"""The users who are most likely to take one item, or any of a kind, by the live release."""

from functools import partial
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from models.data.files import ids_of
from models.data.products import Products
from models.ranking.rules import ItemRules, Policy
from pipeline.errors import InputError
from pipeline.ingestion.snapshots import read_snapshot
from pipeline.project import Project
from pipeline.releases.live_night import live_night
from pipeline.releases.stages import served_stages
from pipeline.runs.context import Night
from pipeline.runtime.locks import IN_USE
from pipeline.runtime.spark import spark_schema
from pipeline.scoring.executors import ASKED, CHANCES, chance_rows
from pipeline.scoring.file_columns import FileColumns
from pipeline.scoring.job import in_tasks, ship
from pipeline.scoring.policy import Policies, markets_of, todays_policy
from pipeline.scoring.products import products_of
from pipeline.scoring.recipients import Conditions, check_conditions, recipients
from pipeline.scoring.training_data import sequence_files
from pipeline.sources.database import files_of
from pipeline.tables.declarations import ITEMS, USERS

LIKELIEST = 50  # of the items of a kind, so many count for each user


def audience(
    project: Project,
    item_id: str | None,
    top: int,
    where: str | None = None,
    users: str | None = None,
) -> pa.Table:
    """user_id, rank and score. No item rule but markets applies: stock may come later."""
    if (item_id is None) == (where is None):
        raise InputError(
            "An audience is for an ITEM, or for the items of --where.\nGive one of them."
        )
    with project.locks.hold(IN_USE, shared=True), project.storage.scratch() as scratch:
        (night, live), products = live_night(project), products_of(project)
        chosen = _recipients(night, users, scratch)
        ids = (
            products.with_variants([item_id])
            if item_id
            else _matching(project, products, where or "")
        )
        folders = served_stages(night, live.release, scratch)
        if set(products.ids_for(ids)).isdisjoint(ids_of(folders[live.model], "items")):
            which = f'"{item_id}"' if item_id else f'of which "{where}" is true'
            raise InputError(
                f"The live {live.model} knows no item {which}.\n"
                "Ids are matched byte for byte. An item with no event needs a title or features."
            )
        exclude_seen, sold_in = (
            project.config.publish.exclude_seen,
            todays_policy(project).items.sold_in,
        )
        every, asked = (
            Policy(k, exclude_seen, ItemRules(allowed=allowed, sold_in=sold_in))
            for k, allowed in ((1, None), (min(len(ids), LIKELIEST), ids))
        )
        policies = Policies(every, products, {ASKED: asked}, markets=markets_of(project))
        task = partial(chance_rows, ship(night, folders, policies), model=live.model)
        scores = in_tasks(night, chosen).mapInArrow(task, spark_schema(CHANCES))
        best = scores.orderBy(F.desc("score"), F.xxhash64("user_id")).limit(top).toArrow()
    return best.add_column(1, "rank", pa.array(range(1, len(best) + 1), pa.int32()))


def _matching(project: Project, products: Products, where: str) -> frozenset[str]:
    if project.config.items is None:
        raise InputError("--where needs an item file.\nName one under items in the config.")
    items = project.tables.files(ITEMS).frame(project.spark)
    truths = FileColumns(items, ITEMS, [where], project.config.items).truths(where, "--where")
    return frozenset(id_ for id_, is_true in products.inherited(truths).items() if is_true)


def _recipients(night: Night, condition: str | None, scratch: Path) -> DataFrame:
    project, config = night.project, night.config
    users = project.tables.files(USERS).frame(project.spark)
    if condition and config.users:  # the table keeps only the columns that the config names
        files = files_of(project, config.users, USERS.name, scratch)
        users = read_snapshot(project, files, USERS, scratch, condition)
    conditions: Conditions = {ASKED: (condition, "--users") if condition else None}
    check_conditions(config, users, conditions)
    sequences = sequence_files(night).frame(project.spark)
    return recipients(config, sequences, users, night.date, conditions)
