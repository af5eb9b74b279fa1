"""The Spark job that scores every user, and what its gate holds the result against."""

import shutil
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from models.rules import ListRules
from models.store import ids_of
from pipeline.gates.lists import Expected
from pipeline.lists.arrow import HISTORY_COLUMNS
from pipeline.lists.executors import SCORED, Scoring
from pipeline.lists.training_data import sequence_files
from pipeline.night import Night
from pipeline.registry.releases import Release
from pipeline.spark import is_local, ship_code, shipping_folder, spark_schema
from pipeline.tables.declarations import LIVE

# Fixed by the data alone, so that any cluster scores the same users in the same batches, and a
# lost executor costs one small task.
MIN_TASKS, USERS_PER_TASK = 4, 10_000


def score(night: Night, release: Release, bundles: Path, rules: ListRules) -> DataFrame:
    spark, sequences, folder = night.project.spark, sequence_files(night), str(bundles.absolute())
    if not is_local(spark):
        ship_code(spark)
        folder = f"{bundles.name}.zip"
        archive = shutil.make_archive(str(shipping_folder(spark) / bundles.name), "zip", bundles)
        spark.sparkContext.addArchive(archive)
    tasks = max(sequences.dataset().count_rows() // USERS_PER_TASK + 1, MIN_TASKS)
    histories = sequences.frame(spark).select(*HISTORY_COLUMNS).repartition(tasks, "user_id")
    scoring = Scoring(folder, release.versions, night.config.publish.serve, rules)
    scored = histories.sortWithinPartitions("user_id").mapInArrow(scoring, spark_schema(SCORED))
    return scored.withColumn("date", F.lit(night.date))


def expected_of(night: Night, release: Release, bundles: Path, rules: ListRules) -> Expected:
    project, spark = night.project, night.project.spark
    known = [set(ids_of(bundles / name / name / "served", "items")) for name in release.versions]
    ids, shared, items = sorted(set.union(*known)), set.intersection(*known), rules.items
    table = pa.table(
        {
            "item_id": ids,
            "listable": [
                id_ not in items.barred and (items.allowed is None or id_ in items.allowed)
                for id_ in ids
            ],
            "always_known": [id_ in shared for id_ in ids],
            "categories": pa.array(
                [items.categories.get(i, []) for i in ids], pa.list_(pa.string())
            ),
        }
    )
    follows_live = night.is_live() and project.live_date() not in (None, night.date)
    return Expected(
        list(release.versions),
        sequence_files(night).frame(spark),
        spark.createDataFrame(table),
        project.store.files(LIVE).frame(spark) if follows_live else None,
    )
