"""Each user's market, and the lists that are for them."""

from datetime import date

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.config import Config
from pipeline.config.lists import section_of
from pipeline.scoring.file_columns import ID, FileColumns
from pipeline.tables.declarations import USERS

Conditions = dict[str, tuple[str, str] | None]  # by list: its `users`, and that key's name


def conditions_of(config: Config, names: list[str]) -> Conditions:
    lists = config.all_lists
    return {n: (own, f"{section_of(n)}.users") if (own := lists[n].users) else None for n in names}


def recipients(
    config: Config, sequences: DataFrame, users: DataFrame, day: date, conditions: Conditions
) -> DataFrame:
    """`sequences` with each user's `market` and `lists`, without the users who have no list."""
    rows = sequences.withColumn("market", F.lit(None).cast("string"))
    if config.markets:
        rows = sequences.join(users.select("user_id", "market"), "user_id", "left")
    chosen = {name: each for name, each in conditions.items() if each}
    if not chosen:
        return rows.withColumn("lists", F.lit(list(conditions)))
    columns = FileColumns(users, USERS, [text for text, _ in chosen.values()], config.users)
    flags = {name: f"_is_for_{number}" for number, name in enumerate(chosen)}
    for name, (text, key) in chosen.items():
        with columns.blaming(text, key):
            found = columns.evaluated(text, key, "boolean", _facts(sequences, day))
        rows = rows.join(found.toDF("user_id", flags[name]), "user_id", "left")
    names = (F.when(F.col(flags[n]) if n in flags else F.lit(True), n) for n in conditions)
    rows = rows.withColumn("lists", F.array_compact(F.array(*names))).drop(*flags.values())
    return rows.where(F.size("lists") > 0)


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
