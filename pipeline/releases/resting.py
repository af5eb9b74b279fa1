"""What the lists with `rest_days` have served lately."""

from datetime import date, timedelta
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.config.lists import name_and_arm
from pipeline.releases.ledger import read_ledger
from pipeline.releases.weekly import made_for
from pipeline.runs.context import Night
from pipeline.scoring.executors import RESTING
from pipeline.tables.declarations import SERVED


def lately_served(night: Night, keys: list[str]) -> DataFrame | None:
    """For each user, the items that these lists showed them, and from when they did.

    A weekly list counts only on the nights on which it was made.
    """
    project, frames = night.project, []
    ledger, served = read_ledger(project), project.tables.files(SERVED)
    for key in keys:
        (name, _), each = name_and_arm(key), night.config.every_list[key]
        days = (night.date - timedelta(days=back) for back in range(1, each.rest_days + 1))
        for serving, day in {ledger.live_after(day): day for day in days}.items():
            made = made_for(project, serving).get(name) if serving and each.every else None
            if made and date.fromisoformat(made.date) < day:
                continue
            if serving and (files := served.only(serving=serving.id, list=name)).paths:
                since = F.lit(Night(project, day).end_time).cast("long").alias("since")
                listed = F.struct(F.lit(key).alias("list"), "item_id", since).alias("listed")
                frames.append(files.frame(project.spark).select("user_id", listed))
    if not frames:
        return None
    rows = reduce(DataFrame.unionByName, frames)
    return rows.groupBy("user_id").agg(F.collect_list("listed").alias(RESTING))
