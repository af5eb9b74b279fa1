"""The Spark jobs that score every user with a release's weights and tonight's counts."""

import zipfile
from functools import partial
from pathlib import Path
from uuid import uuid4

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from models.ranking.rules import Policy
from pipeline.runs.context import Night
from pipeline.runtime.spark import is_local, ship_code, shipping_folder, spark_schema
from pipeline.scoring.arrow import HISTORY_COLUMNS
from pipeline.scoring.executors import SCORED, Scoring, recount
from pipeline.scoring.training_data import sequence_files

# Fixed by the data alone, so that any cluster scores the same users in the same batches, and a
# lost executor costs one small task.
MIN_TASKS, USERS_PER_TASK = 4, 10_000


def with_tonights_counts(night: Night, folders: dict[str, Path], scratch: Path) -> dict[str, Path]:
    """Recount popularity, co-occurrence and repeats. One executor does it, not the driver."""
    ship_code(spark := night.project.spark)
    task = partial(recount, config=night.config, sequences=sequence_files(night), scratch=scratch)
    return spark.sparkContext.parallelize([folders], 1).map(task).collect()[0]


def score(
    night: Night, folders: dict[str, Path], versions: dict[str, str], policy: Policy
) -> DataFrame:
    """The rows of `recommendations`. `folders` holds each model's `served` stage."""
    spark, sequences, job_id = night.project.spark, sequence_files(night), uuid4().hex
    if not is_local(spark):
        ship_code(spark)
        archive = shipping_folder(spark) / f"{job_id}.zip"
        with zipfile.ZipFile(archive, "w") as zipped:
            for name, folder in folders.items():
                for path in folder.iterdir():
                    zipped.write(path, f"{name}/{path.name}")
        spark.sparkContext.addArchive(archive.as_uri())
        folders = {name: Path(archive.name, name) for name in folders}
    tasks = max(sequences.dataset().count_rows() // USERS_PER_TASK + 1, MIN_TASKS)
    histories = sequences.frame(spark).select(*HISTORY_COLUMNS).repartition(tasks, "user_id")
    scoring = Scoring(job_id, folders, versions, night.config.publish.serve, policy)
    scored = histories.sortWithinPartitions("user_id").mapInArrow(scoring, spark_schema(SCORED))
    return scored.withColumn("date", F.lit(night.date))
