"""What each user of an experiment clicked and spent, day by day."""

from datetime import UTC, date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from models.ranking.rules import MAIN
from pipeline.histories.settled import newest_versions, settled_clicks
from pipeline.lift.calendar import DAY
from pipeline.project import Project
from pipeline.releases.entries import Serving
from pipeline.scoring.products import products_of
from pipeline.tables.declarations import CLICKS, SERVED, Table

DAYS_BEFORE = 28
COUNTED = Table(
    "scratch",
    "Clicks and returns.",
    {
        name: CLICKS.columns[name]
        for name in ("user_id", "item_id", "event_time", "clicked", "value")
    },
)


class Outcomes(NamedTuple):
    arms: np.ndarray  # of each user who was served
    users: np.ndarray  # for each row of `days`, its user's position
    days: pa.Table  # number (from 1; 0 for all days before), all_clicks, listed_clicks, value

    def total(self, metric: str, first: int, last: int) -> np.ndarray:
        """Each user's, over the days with these numbers and between them."""
        numbers = self.days["number"].to_numpy()
        amounts = self.days[metric].to_numpy() * ((first <= numbers) & (numbers <= last))
        return np.bincount(self.users, amounts, len(self.arms))


def outcomes_of(project: Project, days: dict[date, Serving], start: date) -> Outcomes:
    """On `days`, from each user's first list on, and in the DAYS_BEFORE `start`."""
    with project.locks.hold("ingest"):
        versions = newest_versions(project)
    first, last = start - DAYS_BEFORE * DAY, max(days)
    counts = pc.field("clicked") | pc.field("undoes")
    wanted = counts & (pc.field("event_time") >= project.start_of(first).astimezone(UTC))
    rows = settled_clicks(project, versions, last, (last - first).days + 1)
    rows = rows.map(lambda each: each.filter(wanted).select(list(COUNTED.columns)))
    with project.tables.staged(COUNTED, rows) as clicks:
        users = _by_user(project, clicks.frame(project.spark), days, start).toArrow()
    own = users["days"].combine_chunks()
    positions = pc.list_parent_indices(own).to_numpy()
    return Outcomes(users["arm"].to_numpy(), positions, pa.Table.from_struct_array(own.flatten()))


def _by_user(
    project: Project, clicks: DataFrame, days: dict[date, Serving], start: date
) -> DataFrame:
    spark, day = project.spark, F.col("day")
    calendar = pa.table({"day": list(days), "serving": [each.id for each in days.values()]})
    served = project.tables.files(SERVED).only(list=MAIN).frame(spark)
    served = served.where(F.col("serving").isin([each.id for each in days.values()]))
    listed = served.join(F.broadcast(spark.createDataFrame(calendar)), "serving", "inner")
    by_user = listed.where("rank = 1").groupBy("user_id")
    arms = by_user.agg(F.min("arm").alias("arm"), F.min("day").alias("first_day"))
    listed = _on_products(project, listed).select("user_id", "item_id", "day").distinct()
    clicks = _on_products(project, clicks).withColumn("day", F.to_date("event_time"))
    clicks = clicks.join(
        listed.withColumn("is_listed", F.lit(True)), ["user_id", "item_id", "day"], "left"
    )
    since_first = F.date_diff(day, F.lit(min(days))) + 1
    number = F.when(day < start, 0).when(day >= F.col("first_day"), since_first).alias("number")
    daily = (
        arms.join(clicks, "user_id", "left")
        .groupBy("user_id", "arm", number)
        .agg(
            F.count_if("clicked").alias("all_clicks"),
            F.count_if(F.col("clicked") & F.col("is_listed")).alias("listed_clicks"),
            F.coalesce(F.sum("value"), F.lit(0.0)).alias("value"),
        )
    )
    row = F.struct("number", "all_clicks", "listed_clicks", "value")
    rows = F.collect_list(F.when(F.col("number").isNotNull(), row)).alias("days")
    return daily.groupBy("user_id", "arm").agg(rows).select("arm", "days")


def _on_products(project: Project, rows: DataFrame) -> DataFrame:
    """A click on another size of a listed shirt is a click on the list."""
    if not (product_of := products_of(project).product_of):
        return rows
    pairs = pa.table({"item_id": list(product_of), "product": list(product_of.values())})
    rows = rows.join(F.broadcast(project.spark.createDataFrame(pairs)), "item_id", "left")
    return rows.withColumn("item_id", F.coalesce("product", "item_id")).drop("product")
