"""What the lists with `rest_days` have served lately."""

from datetime import timedelta
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.releases.ledger import read_ledger
from pipeline.runs.context import Night
from pipeline.scoring.executors import RESTING
from pipeline.tables.declarations import SERVED


def lately_served(night: Night) -> DataFrame | None:
    """For each user, the items that such a list showed them, and from when it did."""
    project, frames = night.project, []
    ledger, served = read_ledger(project), project.tables.files(SERVED)
    for name, each in night.config.lists.items():
        days = (night.date - timedelta(days=back) for back in range(1, each.rest_days + 1))
        for serving, day in {ledger.live_after(day): day for day in days}.items():
            if serving and (files := served.only(serving=serving.id, list=name)).paths:
                since = F.lit(Night(project, day).end_time).cast("long").alias("since")
                listed = F.struct("list", "item_id", since).alias("listed")
                frames.append(files.frame(project.spark).select("user_id", listed))
    if not frames:
        return None
    rows = reduce(DataFrame.unionByName, frames)
    return rows.groupBy("user_id").agg(F.collect_list("listed").alias(RESTING))
