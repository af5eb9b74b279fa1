"""Each user's market, and the lists that are for them."""

from datetime import date

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import ArrowUDFType, arrow_udf

from models.ranking.rules import MAIN
from pipeline.config import Config
from pipeline.config.lists import Experiment, name_and_arm, section_of
from pipeline.scoring.arms import arms_of
from pipeline.scoring.file_columns import ID, FileColumns
from pipeline.tables.declarations import USERS

Conditions = dict[str, tuple[str, str] | None]  # by list: its `users`, and that key's name


def conditions_of(config: Config, names: list[str]) -> Conditions:
    lists = config.every_list
    return {n: (own, f"{section_of(n)}.users") if (own := lists[n].users) else None for n in names}


def recipients(
    config: Config, sequences: DataFrame, users: DataFrame, day: date, conditions: Conditions
) -> DataFrame:
    """`sequences` with each user's `market` and `lists`, without the users who have no list."""
    rows = sequences.withColumn("market", F.lit(None).cast("string"))
    if config.markets:
        rows = sequences.join(users.select("user_id", "market"), "user_id", "left")
    chosen = {name: each for name, each in conditions.items() if each}
    is_for = dict.fromkeys(conditions, F.lit(True))
    if config.experiment and any(name_and_arm(name)[1] for name in conditions):
        rows = rows.withColumn("_arm", _own_arm(config.experiment))
        # Everybody has the plain main list too, as a row of `recommendations`.
        is_for |= {n: F.col("_arm") == name_and_arm(n)[1] for n in conditions if n != MAIN}
    texts = [text for text, _ in chosen.values()]
    columns = FileColumns(users, USERS, texts, config.users) if chosen else None
    for number, (name, (text, key)) in enumerate(chosen.items()):
        assert columns
        with columns.blaming(text, key):
            found = columns.evaluated(text, key, "boolean", _facts(sequences, day))
        rows = rows.join(found.toDF("user_id", f"_is_for_{number}"), "user_id", "left")
        is_for[name] &= F.col(f"_is_for_{number}")
    names = F.array_compact(F.array(*(F.when(each, name) for name, each in is_for.items())))
    return rows.select(*sequences.columns, "market", names.alias("lists")).where("size(lists) > 0")


def _own_arm(experiment: Experiment) -> Column:
    """The user's arm if it has settings of its own, and else blank."""

    def own(user_ids: pa.Array) -> pa.Array:
        arms = arms_of(experiment, user_ids.to_pylist())
        return pa.array([arm if arm in experiment.arms else "" for arm in arms], pa.string())

    return arrow_udf(own, "string", ArrowUDFType.SCALAR)("user_id")


def _facts(sequences: DataFrame, day: date) -> DataFrame:
    values = F.aggregate("values", F.lit(0.0), lambda total, each: total + F.nvl(each, F.lit(0.0)))
    return sequences.select(
        F.col("user_id").alias(ID),
        F.date_diff(F.lit(day), F.to_date(F.array_max("event_times"))).alias("idle_days"),
        F.size(F.filter("clicked", lambda each: each)).alias("clicks"),
        F.nvl(values, F.lit(0.0)).alias("value"),
    )


def check_conditions(config: Config, users: DataFrame, conditions: Conditions) -> None:
    """Try them on every row of the user file, so that a bad one fails before any training."""
    if not (chosen := list(filter(None, conditions.values()))):
        return
    columns = FileColumns(users, USERS, [text for text, _ in chosen], config.users)
    anybody = users.select("user_id").union(users.sparkSession.range(1).select(F.lit("")))
    facts = anybody.toDF(ID).withColumns(
        {"idle_days": F.lit(1), "clicks": F.lit(1), "value": F.lit(1.0)}
    )
    for text, key in chosen:
        with columns.blaming(text, key):
            columns.evaluated(text, key, "boolean", facts).where("result").count()
