"""Compare an experiment's arms, on the events that followed the lists that were served."""

from datetime import UTC, date, timedelta
from itertools import takewhile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from models.ranking.rules import MAIN
from pipeline.config.lists import Experiment
from pipeline.errors import InputError
from pipeline.experiments.lift_statistics import check_split, compare_arms
from pipeline.histories.settled import newest_versions, settled_clicks
from pipeline.night import run_undated_steps
from pipeline.project import Project
from pipeline.releases.arms import CONTROL, TREATMENT
from pipeline.releases.entries import Ledger, Serving
from pipeline.releases.ledger import read_ledger
from pipeline.runtime.locks import IN_USE
from pipeline.scoring.products import products_of
from pipeline.tables.declarations import INSTANT, SERVED, TEXT, Table

DAY, DAYS_BEFORE = timedelta(days=1), 28
COUNTED = Table("scratch", "Clicks.", {"user_id": TEXT, "item_id": TEXT, "event_time": INSTANT})
METRICS = ("listed_clicks", "all_clicks")


def lift(project: Project) -> dict[str, Any]:
    """The latest experiment's figures. It ingests first, and changes nothing in production."""
    if not any(each.experiment for each in read_ledger(project).servings):
        raise InputError(
            "No experiment has been live.\nSet experiment in the config, and run a night."
        )
    run_undated_steps(project)
    with project.locks.hold(IN_USE, shared=True):
        ledger = read_ledger(project)
        shown = _days_shown(ledger, project.latest_day())
        kept = project.tables.files(SERVED).values("serving")
        days = {day: serving for day, serving in shown.items() if serving.id in kept}
        if not days:
            raise InputError(
                "The experiment's lists have been pruned.\nRaise retention.lists_days for the next."
                if shown
                else "No whole day of events has followed the experiment's first night.\n"
                "Ask again once the next day's events are there."
            )
        experiment = days[max(days)].experiment
        assert experiment
        users = _users(project, days, _first_day_apart(ledger, experiment))
    is_control, before = users["is_control"].to_numpy(), users["before"].to_numpy()
    return {
        "treatment": days[max(days)].model,
        "control": experiment.control,
        "from": str(min(days)),
        "to": str(max(days)),
        "days": len(days),
        "users": {TREATMENT: int((~is_control).sum()), CONTROL: int(is_control.sum())},
        "split": check_split(is_control, experiment.share),
    } | {
        name: compare_arms(users[name].to_numpy(), before, is_control, len(days))
        for name in METRICS
    }


def _days_shown(ledger: Ledger, last: date) -> dict[date, Serving]:
    """The latest unbroken run of days under the newest experiment, each with the lists it had."""
    first = ledger.servings[0].date
    latest = next(each.experiment for each in reversed(ledger.servings) if each.experiment)
    days = (last - back * DAY for back in range((last - first).days))
    live = [(day, serving) for day in days if (serving := ledger.live_after(day - DAY))]
    ended = next((n for n, (_, each) in enumerate(live) if each.experiment == latest), len(live))
    return dict(takewhile(lambda pair: pair[1].experiment == latest, live[ended:]))


def _first_day_apart(ledger: Ledger, experiment: Experiment) -> date:
    """The first day on which these arms' users had different lists.

    The salt alone orders the users, so under another share or control they were apart too.
    """
    salt = experiment.salt
    return min(e.date for e in ledger.servings if e.experiment and e.experiment.salt == salt) + DAY


def _users(project: Project, days: dict[date, Serving], start: date) -> pa.Table:
    """A row for each user who was served: their arm, their clicks before `start`, and on `days`."""
    with project.locks.hold("ingest"):
        versions = newest_versions(project)
    first, last = start - DAYS_BEFORE * DAY, max(days)
    wanted = pc.field("clicked") & (
        pc.field("event_time") >= project.start_of(first).astimezone(UTC)
    )
    rows = settled_clicks(project, versions, last, (last - first).days + 1)
    rows = rows.map(lambda each: each.filter(wanted).select(list(COUNTED.columns)))
    with project.tables.staged(COUNTED, rows) as clicks:
        return _counts(project, clicks.frame(project.spark), days, start)


def _counts(
    project: Project, clicks: DataFrame, days: dict[date, Serving], start: date
) -> pa.Table:
    spark, tables = project.spark, project.tables
    clicks = clicks.select("user_id", "item_id", F.to_date("event_time").alias("day"))
    clicks = _on_products(project, clicks)
    calendar = spark.createDataFrame(
        pa.table({"day": list(days), "serving": [e.id for e in days.values()]})
    )
    served = tables.files(SERVED).only(list=MAIN).frame(spark)
    served = served.where(F.col("serving").isin([each.id for each in days.values()]))
    listed = served.join(F.broadcast(calendar), "serving", "inner")
    arms = (
        listed.where("rank = 1")
        .groupBy("user_id")
        .agg(
            F.bool_or(F.col("arm") == CONTROL).alias("is_control"), F.min("day").alias("first_day")
        )
    )
    listed = _on_products(project, listed.select("user_id", "item_id", "day")).distinct()
    clicks = clicks.join(
        listed.withColumn("is_listed", F.lit(True)), ["user_id", "item_id", "day"], "left"
    )
    counts = (
        arms.join(clicks, "user_id", "left")
        .groupBy("user_id", "is_control")
        .agg(
            F.count_if(F.col("day") < start).alias("before"),
            F.count_if("is_listed").alias("listed_clicks"),
            F.count_if(F.col("day") >= F.col("first_day")).alias("all_clicks"),
        )
    )
    return counts.drop("user_id").toArrow()


def _on_products(project: Project, rows: DataFrame) -> DataFrame:
    """A click on another size of a listed shirt is a click on the list."""
    if not (product_of := products_of(project).product_of):
        return rows
    pairs = pa.table({"item_id": list(product_of), "product": list(product_of.values())})
    products = F.broadcast(project.spark.createDataFrame(pairs))
    product = F.coalesce("product", "item_id").alias("item_id")
    return rows.join(products, "item_id", "left").select("user_id", product, "day")
