"""A Parquet file's columns. One that Spark would refuse or misread is first written again."""

import json
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import InputError
from pipeline.sources.formats.schema import PARQUET, FileSchema
from pipeline.sources.formats.text import scratch_copy
from pipeline.sources.source_file import SourceFile

NOT_FOR_SPARK = re.compile(r"arrow\.uuid|time(32|64)\[|halffloat|<.*timestamp\[ns")


def sniff_parquet(file: SourceFile, scratch: Path) -> tuple[SourceFile, FileSchema]:
    try:
        parquet = pq.ParquetFile(
            file.path, arrow_extensions_enabled=True, coerce_int96_timestamp_unit="us"
        )
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(f"{file.name}: not a whole Parquet file ({error}).") from None
    own = parquet.schema_arrow
    schema = pa.schema(map(_for_spark, own))
    if schema != own or file.kept_rows is not None:
        file, start, schema = scratch_copy(file, scratch), 0, with_instants(parquet, schema)
        with pq.ParquetWriter(file.path, schema) as writer:
            for batch in parquet.iter_batches():
                columns = [
                    pa.array(map(_text, old.to_pylist()), new.type)
                    if NOT_FOR_SPARK.search(str(old.type))
                    else old.cast(new.type)
                    for old, new in zip(batch.columns, schema, strict=True)
                ]
                # A deletion vector may end before its file does.
                kept = file.kept_rows[start : start + len(batch)].tolist() if file.kept_rows else []
                kept += [True] * (len(batch) - len(kept))
                writer.write(pa.record_batch(columns, schema=schema).filter(kept))
                start += len(batch)
    names = tuple(file.column_names.get(name, name) for name in schema.names)
    return file, FileSchema(PARQUET, names, (*map(str, schema.types), *schema.names))


def _for_spark(column: pa.Field) -> pa.Field:
    return column.with_type(pa.string()) if NOT_FOR_SPARK.search(str(column.type)) else column


def with_instants(parquet: pq.ParquetFile, schema: pa.Schema) -> pa.Schema:
    """Spark's old INT96 times are instants, which Arrow takes for local times."""
    old = {column.path for column in parquet.schema if column.physical_type == "INT96"}
    return pa.schema(f.with_type(pa.timestamp("us", "UTC")) if f.name in old else f for f in schema)


def _text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    return None if value is None else str(value)
