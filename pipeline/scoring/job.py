"""The Spark jobs that score every user with a release's weights and tonight's counts."""

import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from models.artifacts import load_model
from models.base import InnerProduct
from models.data.files import ids_of
from models.device import prepare_process
from models.ranking.rules import MAIN
from models.ranking.search import MIN_ITEMS, MIN_USERS, RECALL_USERS
from models.registry import FALLBACK, model_class
from pipeline.config.own_models import code_folder
from pipeline.runs.context import Night
from pipeline.runtime.memory import release_freed_pages
from pipeline.runtime.places import Place, below, fetched, upload
from pipeline.runtime.spark import is_local, ship_code, shipping_folder
from pipeline.scoring.arrow import HISTORY_COLUMNS, to_dataset
from pipeline.scoring.executors import RESTING, Shipped, forget_models, list_rows, recount
from pipeline.scoring.hashed_users import write_hashed_users
from pipeline.scoring.policy import Policies
from pipeline.scoring.recipients import conditions_of, recipients
from pipeline.scoring.training_data import sequence_files
from pipeline.tables.batches import in_parts, with_constants
from pipeline.tables.declarations import LIVE_LISTS, RECOMMENDATIONS, TEXT, USERS
from pipeline.tables.files import Files, write_files

# Fixed by the data alone, so that any cluster scores the same users in the same batches, and a
# lost executor costs one small task.
MIN_TASKS, USERS_PER_TASK = 4, 10_000


def with_tonights_counts(night: Night, folders: dict[str, Path], scratch: Path) -> dict[str, Path]:
    """Give an earlier night's models this night's counts. An executor does it, not the driver."""
    ship_code(spark := night.project.spark)
    shared = night.project.storage.shared(scratch)
    places = {
        name: f if shared == scratch else shared / "old" / name for name, f in folders.items()
    }
    for name, folder in folders.items():
        upload(folder, places[name])
    task = partial(recount, config=night.config, day=night.date, shared=shared)
    (new,) = spark.sparkContext.parallelize([places], 1).map(task).collect()
    return folders | {name: fetched(place, scratch) for name, place in new.items()}


def score(
    night: Night,
    folders: dict[str, Path],
    versions: dict[str, str],
    policies: Policies,
    users: DataFrame,
    root: Place,
) -> tuple[Files, Files]:
    """Stage every model's main list, and the named lists, under `root`.

    `folders` holds each model's `served` stage. `users` is of `recipients`, perhaps with RESTING.
    """
    policies = replace(policies, served=tuple(night.config.served_models))
    rows_of = partial(list_rows, ship(night, folders, policies), versions=versions)
    day, tables = night.date, (RECOMMENDATIONS, LIVE_LISTS)
    last_wave = _task_count(night) - night.project.spark.sparkContext.defaultParallelism

    # The workers write the files. To pass the rows through the JVM costs as much as to score them.
    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for part in in_parts(rows_of(batches)):
            part, is_main = with_constants(part, date=pa.scalar(day)), pc.field("list") == MAIN
            for table, own in zip(tables, (is_main, ~is_main), strict=True):
                folder = root / table.name
                paths = write_files(table, part.filter(own), folder)
                names = pa.array([str(below(path, folder)) for path in paths], TEXT)
                yield pa.record_batch({"table": pa.repeat(table.name, len(names)), "file": names})
        if (context := TaskContext.get()) and context.partitionId() >= last_wave:
            forget_models()

    written = sorted(in_tasks(night, users).mapInArrow(task, "table string, file string").collect())
    main, named = (
        Files(each, root / each.name, [root / t / file for t, file in written if t == each.name])
        for each in tables
    )
    return main, named


def ship(night: Night, folders: dict[str, Path], policies: Policies) -> Shipped:
    spark, job_id = night.project.spark, uuid4().hex
    prepared = (shipping := shipping_folder(spark)) / job_id
    for name, folder in folders.items():
        write_hashed_users(folder, prepared / name)
    _write_indexes(night, folders, policies, prepared)
    release_freed_pages()  # the workers are about to load the same models
    if not is_local(spark):
        ship_code(spark)
        with zipfile.ZipFile(archive := shipping / f"{job_id}.zip", "w") as zipped:
            for name, folder in folders.items():
                for path in (*folder.iterdir(), *(prepared / name).iterdir()):
                    zipped.write(path, f"{name}/{path.name}")
        spark.sparkContext.addArchive(archive.as_uri())
        prepared = Path(archive.name)
        folders = {name: prepared / name for name in folders}
    own = code_folder(night.config, folders)
    return Shipped(job_id, folders, prepared, policies, night.config.zone, own)


def _write_indexes(
    night: Night, folders: dict[str, Path], policies: Policies, target: Path
) -> None:
    """Index a large catalogue once, for all workers."""
    users = sequence_files(night).dataset().count_rows()
    can_index = any(issubclass(model_class(name), InnerProduct) for name in folders)
    if not can_index or users < MIN_USERS or len(ids_of(folders[FALLBACK], "items")) < MIN_ITEMS:
        return
    prepare_process(night.config.thread_count)
    # The other models only say how deep the search goes.
    recommender = policies.recommender(
        {n: load_model(at, counts=False) for n, at in folders.items()}
    )
    # By hash, so that the sample does not hang on how Spark has spread the rows over files.
    frame = sequence_files(night).frame(night.project.spark).select(*HISTORY_COLUMNS)
    some = frame.orderBy(F.xxhash64("user_id")).limit(RECALL_USERS).toArrow()
    sample = to_dataset(some.to_batches(), night.config.zone)
    for market in {None, *policies.by_market()}:
        recommender.in_market(market).catalogue.build_indexes(recommender.pooled(sample))
    recommender.catalogue.save_indexes(target)


def in_tasks(night: Night, users: DataFrame) -> DataFrame:
    """What the executors need of `recipients`, in tasks that the data alone decides."""
    wanted = [
        name for name in users.columns if name in (*HISTORY_COLUMNS, "market", "lists", RESTING)
    ]
    tasks = users.select(wanted).repartition(_task_count(night), "user_id")
    return tasks.sortWithinPartitions("user_id")


def _task_count(night: Night) -> int:
    return max(sequence_files(night).dataset().count_rows() // USERS_PER_TASK + 1, MIN_TASKS)


def recipients_of(night: Night, names: list[str]) -> DataFrame:
    """The night's `recipients` of these lists."""
    config, spark = night.config, night.project.spark
    sequences, users = sequence_files(night).frame(spark), night.project.tables.files(USERS)
    return recipients(
        config, sequences, users.frame(spark), night.date, conditions_of(config, names)
    )
