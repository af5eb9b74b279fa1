"""A table as one CSV, Parquet or JSON Lines file, streamed."""

import csv
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from pipeline.config.sections import is_url
from pipeline.errors import InputError
from pipeline.runtime.places import Url, replacing

# What a spreadsheet would take for a formula, a number, a date or a truth value.
NOT_SHOWN_AS_TEXT = r"(?i)^(\s*[=+\-@.'\d]|[\t\r]|(true|false)$)"


def writer_of(target: str, spreadsheet_safe: bool) -> Callable[[pa.RecordBatchReader, Path], None]:
    write = WRITERS.get(Path(target).suffix.lower())
    if write is None or ("://" in target and not is_url(target)):
        raise InputError(
            f"--to must be a file that ends in {', '.join(WRITERS)}; "
            "`export` also takes a postgresql:// or redis:// URL."
        )
    if spreadsheet_safe and write is not _csv:
        raise InputError("--spreadsheet-safe is for .csv files.")
    return _safe_csv if spreadsheet_safe else write


def write_file(rows: ds.Dataset, target: str, spreadsheet_safe: bool) -> int:
    path, write = (
        Url.parse(target) if is_url(target) else Path(target),
        writer_of(target, spreadsheet_safe),
    )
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
            file.writelines(f"{to_json(row)}\n" for row in batch.to_pylist())


def _safe_csv(batches: pa.RecordBatchReader, path: Path) -> None:
    def marked(column: pa.Array) -> pa.Array:
        if not pa.types.is_string(column.type):
            return column
        return pc.replace_substring_regex(column, NOT_SHOWN_AS_TEXT, r"'\1")

    safe = (pa.record_batch(list(map(marked, each.columns)), each.schema) for each in batches)
    # Excel takes a file for UTF-8 only if it has a byte order mark.
    _csv(pa.RecordBatchReader.from_batches(batches.schema, safe), path, "utf-8-sig")


def _csv(batches: pa.RecordBatchReader, path: Path, encoding: str = "utf-8") -> None:
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file)
        writer.writerow(batches.schema.names)
        for batch in batches:
            writer.writerows(zip(*map(_cells, batch.columns), strict=True))


def _cells(column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    return list(map(to_json, values)) if pa.types.is_list(column.type) else values


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda moment: moment.isoformat())


WRITERS: dict[str, Callable[[pa.RecordBatchReader, Path], None]] = {
    ".csv": _csv,
    ".parquet": _parquet,
    ".jsonl": _json_lines,
}
