"""Parquet files as Arrow tables of about a million rows, one for each Spark task.

Spark SQL handles one row at a time wherever it shuffles or writes. For steps that only hash, sort
and copy the log, whole columns are several times quicker. Spark still schedules, retries and
shuffles.
"""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, TypeAlias
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from pipeline.runtime import s3
from pipeline.runtime.places import Place, creatable, located
from pipeline.runtime.spark import ship_code

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import SparkSession

Batches: TypeAlias = "RDD[pa.Table]"

TASK_ROWS = 1_000_000
ROW_GROUP_ROWS = 250_000  # the least that a filter on time can skip
ZSTD_LEVEL = -3  # fast
_freeze_once = cache(gc.freeze)
# For users and times, Parquet would fill a dictionary only to give it up.
IN_DICTIONARIES = [
    "item_id",
    "item_ids.list.element",
    "rating",
    "event_type",
    "source_file",
    "occurrence",
    "source",
    "title",
    "category",
    "market",
    "model_version",
    "reason",
    "reason_item_ids.list.element",
]


def scan(
    spark: "SparkSession",
    dataset: ds.Dataset,
    columns: Iterable[str],
    where: pc.Expression | None = None,
) -> Batches:
    """Read a data set as one batch or more, perhaps empty. The driver reads only footers."""
    ship_code(spark)
    tasks: list[list[ds.Fragment]] = [[]]
    rows = 0
    for group in row_groups(dataset, where):
        count = group.row_groups[0].num_rows
        if rows and rows + count > TASK_ROWS:
            tasks.append([])
            rows = 0
        tasks[-1].append(group)
        rows += count
    parts = [
        ds.FileSystemDataset(groups, dataset.schema, dataset.format, dataset.filesystem)
        for groups in tasks
    ]
    read = partial(_read, columns=list(columns), where=where)
    return spark.sparkContext.parallelize(parts, len(parts)).map(read)


def row_groups(dataset: ds.Dataset, where: pc.Expression | None) -> Iterator[ds.Fragment]:
    """The row groups whose partition and statistics do not rule out a wanted row."""
    for file in dataset.get_fragments(where):
        yield from file.split_by_row_group(where, dataset.schema)


def regroup(batches: Batches, number_of: Callable[[pa.Table], np.ndarray]) -> Batches:
    """Shuffle rows of equal number into the same batch. The count of batches stays.

    A column that only some batches have is null in the others' rows.
    """
    count = batches.getNumPartitions()
    if count == 1:
        return batches
    pieces = batches.flatMap(lambda rows: _split(rows, number_of(rows) % count))
    return pieces.partitionBy(count, int).values().mapPartitions(_joined)


def merge_neighbours(batches: Batches, count: int) -> Batches:
    """Merge into at most `count` batches. Unlike `coalesce`, this keeps earlier work parallel."""
    before = batches.getNumPartitions()
    if before <= count:
        return batches
    pieces = batches.mapPartitionsWithIndex(
        lambda index, tables: ((index * count // before, _packed(rows)) for rows in tables)
    )
    return pieces.partitionBy(count, int).values().mapPartitions(_joined)


def write(batches: Batches, root: Place, partition: tuple[str, ...]) -> list[Place]:
    """Write Parquet files, and return their paths. A failed attempt's files may lie beside them."""
    return sorted(
        batches.flatMap(partial(write_rows, root=root, partition=partition)).collect(), key=str
    )


def write_rows(rows: pa.Table, root: Place, partition: tuple[str, ...]) -> Iterator[Place]:
    if not len(rows):
        return
    if not partition:
        system, path = located(place := creatable(root / f"{uuid4().hex}.parquet"))
        pq.write_table(
            rows, path, ROW_GROUP_ROWS, use_dictionary=IN_DICTIONARIES, filesystem=system
        )
        yield place
        return
    name, values = partition[0], rows[partition[0]].unique()
    for value in values:
        part = rows if len(values) == 1 else rows.filter(pc.equal(rows[name], value))
        yield from write_rows(part.drop_columns(name), root / f"{name}={value}", partition[1:])


def in_parts(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """A task's rows, about TASK_ROWS at a time, so that it need not hold them all."""
    held, rows = list[pa.RecordBatch](), 0
    for batch in batches:
        held.append(batch)
        if (rows := rows + len(batch)) >= TASK_ROWS:
            yield pa.Table.from_batches(held)
            held, rows = [], 0
    if held:
        yield pa.Table.from_batches(held)


def with_constants(rows: pa.Table, **constants: pa.Scalar) -> pa.Table:
    for name, value in constants.items():
        rows = rows.append_column(name, pa.repeat(value, len(rows)))
    return rows


def _read(part: ds.Dataset, columns: list[str], where: pc.Expression | None) -> pa.Table:
    freeze_imports()
    if part.filesystem.type_name == "s3":  # its pickle has lost our retries
        system = s3.file_system(part.filesystem.region)
        groups = [
            part.format.make_fragment(
                each.path, system, each.partition_expression, [g.id for g in each.row_groups]
            )
            for each in part.get_fragments()
        ]
        part = ds.FileSystemDataset(groups, part.schema, part.format, system)
    return part.to_table(columns, where, use_threads=False).combine_chunks()


def _split(rows: pa.Table, targets: np.ndarray) -> Iterator[tuple[int, bytes]]:
    targets = targets.astype(np.min_scalar_type(targets.max(initial=0)))  # sorts by radix
    order, start = np.argsort(targets, kind="stable"), 0
    for target, size in enumerate(np.bincount(targets)):
        if size:
            yield target, _packed(rows.take(order[start : start + size]))
        start += size


def _packed(rows: pa.Table) -> bytes:
    """Compress rows for a shuffle, which copies each byte several times in the JVM."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", ZSTD_LEVEL), use_threads=False)
    with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
        writer.write(rows)
    return sink.getvalue().to_pybytes()


def _joined(pieces: Iterable[bytes]) -> Iterator[pa.Table]:
    freeze_imports()
    if found := [pa.ipc.open_stream(piece).read_all() for piece in pieces]:
        yield pa.concat_tables(found, promote_options="default")


def freeze_imports() -> None:
    """Keep a worker from rescanning its imports, which costs 0.2 s between two tasks."""
    sys.path_importer_cache.clear()  # each entry has it read one of Spark's archives again
    _freeze_once()
