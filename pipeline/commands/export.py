"""A table as one CSV, Parquet or JSON Lines file, streamed."""

import csv
import json
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.errors import InputError
from pipeline.files import replacing
from pipeline.project import Project
from pipeline.tables.declarations import Table


def export(project: Project, table: Table, target: str, day: date | None, model: str | None) -> int:
    """Returns the number of rows."""
    path = Path(target)
    write = None if "://" in target else WRITERS.get(path.suffix.lower())
    if write is None:
        raise InputError(f"--to must be a file that ends in {', '.join(WRITERS)}.")
    if project.store.version(table) < 0:
        raise InputError(f"The table {table.name} has not been written yet.\nRun `nightrec run`.")
    rows = project.store.files(table).dataset()
    if day and "event_time" in table.columns:
        rows, day = rows.filter(pc.field("event_time") < project.end_of(day)), None
    for column, value in (("date", day), ("model", model)):
        if value is None:
            continue
        if column not in table.columns:
            raise InputError(f"The table {table.name} has no {column}.\nLeave out --{column}.")
        rows = rows.filter(pc.field(column) == value)
        if not rows.count_rows():
            raise InputError(f"The table {table.name} has no row with the {column} {value}.")
    try:
        with replacing(path) as partial:
            write(rows.scanner().to_reader(), partial)
    except (PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}).") from None
    return int(rows.count_rows())


def _parquet(batches: pa.RecordBatchReader, path: Path) -> None:
    with pq.ParquetWriter(path, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _json_lines(batches: pa.RecordBatchReader, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for batch in batches:
            file.writelines(f"{_json(row)}\n" for row in batch.to_pylist())


def _csv(batches: pa.RecordBatchReader, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(batches.schema.names)
        for batch in batches:
            writer.writerows(zip(*map(_cells, batch.columns), strict=True))


def _cells(column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    return list(map(_json, values)) if pa.types.is_list(column.type) else values


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda moment: moment.isoformat())


WRITERS: dict[str, Callable[[pa.RecordBatchReader, Path], None]] = {
    ".csv": _csv,
    ".parquet": _parquet,
    ".jsonl": _json_lines,
}
