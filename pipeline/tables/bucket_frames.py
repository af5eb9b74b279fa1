"""Spark frames from and to an object store. Each task uses Arrow, so Spark needs no jar for it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from pipeline.runtime.places import Place, Url
from pipeline.runtime.spark import ship_code
from pipeline.tables.batches import freeze_imports, in_parts, write_rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Part = TypeVar("Part")


def read_frame(
    spark: "SparkSession",
    parts: Sequence[Part],
    read: Callable[[Part], Iterable[pa.RecordBatch]],
    schema: pa.Schema,
) -> "DataFrame":
    """One task reads each part."""
    from pyspark.sql.pandas.types import from_arrow_schema

    def task(numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        freeze_imports()
        for number in (each for batch in numbers for each in batch["id"].to_pylist()):
            yield from (batch.cast(schema) for batch in read(parts[number]))

    ship_code(spark)
    kinds = from_arrow_schema(schema, prefer_timestamp_ntz=True)
    return spark.range(len(parts), numPartitions=max(len(parts), 1)).mapInArrow(task, kinds)


def write_frame(
    rows: "DataFrame", schema: pa.Schema, root: Url, partition: tuple[str, ...]
) -> list[Place]:
    """Each task writes files of its own, in each of the table's partitions."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        freeze_imports()
        parts = in_parts(batch.cast(schema) for batch in batches)
        written = [str(place) for part in parts for place in write_rows(part, root, partition)]
        yield pa.record_batch({"url": pa.array(written, pa.string())})

    ship_code(rows.sparkSession)
    urls = sorted(row.url for row in rows.mapInArrow(task, "url string").collect())
    return [Url.parse(url) for url in urls]
