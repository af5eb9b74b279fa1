"""Where executors share no disk with the driver, a file's records reach them through the bucket."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from pipeline.runtime.places import Url
from pipeline.sources.formats.parquet import with_instants
from pipeline.sources.formats.quoting import DIALECTS
from pipeline.sources.formats.schema import CSV, PARQUET, FileSchema
from pipeline.sources.source_file import SourceFile
from pipeline.tables.bucket_frames import read_frame

BATCH_ROWS, PART_BYTES = 20_000, 64 << 20


def staged_records(
    spark: SparkSession, schema: FileSchema, files: list[SourceFile], shared: Url
) -> DataFrame:
    """Parquet's columns, or a text's records as `value`; and last, each row's file."""
    read = _columns if schema.format == PARQUET else _records
    batches = (
        batch.append_column("path", pa.repeat(str(file.path), len(batch)))
        for file in files
        for batch in read(file, schema)
    )
    first, parts, size = next(batches), list[Url](), 0

    def part_of(batch: pa.RecordBatch) -> int:
        nonlocal size
        return (size := size + batch.nbytes) // PART_BYTES

    for _, group in groupby(chain([first], batches), part_of):
        parts.append(shared / f"{uuid4().hex}.parquet")
        with parts[-1].open("wb") as sink, pq.ParquetWriter(sink, first.schema) as writer:
            writer.write_table(pa.Table.from_batches(group, first.schema))
    return read_frame(spark, parts, _read_part, first.schema)


def _read_part(part: Url) -> Iterable[pa.RecordBatch]:
    return pq.ParquetFile(part.open("rb")).iter_batches(use_threads=False)


def _records(file: SourceFile, schema: FileSchema) -> Iterator[pa.RecordBatch]:
    with file.path.open(encoding="utf-8") as text:
        records = _joined(text, schema) if schema.quoted_newlines else text
        stripped = (record.removesuffix("\n") for record in records)
        rest = islice(stripped, int(schema.format == CSV and schema.header), None)
        while True:
            yield pa.record_batch(
                {"value": pa.array(some := list(islice(rest, BATCH_ROWS)), pa.string())}
            )
            if len(some) < BATCH_ROWS:
                return


def _joined(lines: Iterable[str], schema: FileSchema) -> Iterator[str]:
    """Records, of which some span lines."""
    taken: list[str] = []

    def taking() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    for _ in csv.reader(taking(), delimiter=schema.separator, **DIALECTS[schema.quotes]):
        yield "".join(taken)
        taken.clear()


def _columns(file: SourceFile, _: FileSchema) -> Iterator[pa.RecordBatch]:
    parquet = pq.ParquetFile(file.path, coerce_int96_timestamp_unit="us")
    own = with_instants(parquet, parquet.schema_arrow)
    schema = pa.schema((f"_{n}", _plain(each.type)) for n, each in enumerate(own))
    yield pa.RecordBatch.from_pylist([], schema)
    for batch in parquet.iter_batches(BATCH_ROWS):
        yield pa.table(batch).rename_columns(schema.names).cast(schema, safe=False).to_batches()[0]


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type as Spark's own reader would give it."""
    types = pa.types
    if types.is_dictionary(kind):
        return _plain(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    if types.is_struct(kind):
        return pa.struct([(each.name, _plain(each.type)) for each in kind])
    if types.is_map(kind):
        return pa.map_(_plain(kind.key_type), _plain(kind.item_type))
    if types.is_nested(kind):
        return pa.list_(_plain(kind.value_type))
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_unsigned_integer(kind):
        return pa.decimal128(20)
    if "binary" in str(kind):
        return pa.binary()
    return pa.string() if "string" in str(kind) or types.is_null(kind) else kind
