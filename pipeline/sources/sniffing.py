"""Detect each source file's format and layout, and make it readable for Spark."""

import re
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.config.sources import Source
from pipeline.errors import InputError
from pipeline.sources import limits, unpacking
from pipeline.sources.delimited import sniff_delimited
from pipeline.sources.discovery import SourceFile
from pipeline.sources.json_lines import sniff_json
from pipeline.sources.layout import PARQUET, Layout, NoColumnError, folded, position_of

GZIP, WORKBOOKS = b"\x1f\x8b", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
OTHER_ARCHIVES = re.compile(rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a")
JSON_START = re.compile(rb"""(\s*(#|//|```).*\n)*\s*((\[\s*)?\{\s*["'}]|\[\s*\]\s*$)""")

Readable = tuple[SourceFile, Layout]


def group_by_layout(
    files: list[SourceFile], source: Source, section: str, scratch: Path
) -> dict[Layout, list[SourceFile]]:
    """Group files by layout. This needs no Spark, so a wrong column is reported at once."""
    groups: dict[Layout, list[SourceFile]] = {}
    for file in files:
        for readable, layout in sniff(file, source, section, scratch):
            groups.setdefault(layout, []).append(readable)
    return groups


def sniff(file: SourceFile, source: Source, section: str, scratch: Path) -> list[Readable]:
    """Detect a file's layout: none for an empty file, and one for each sheet of a workbook."""
    remarks: tuple[str, ...] = ()
    if unpacking.head_of(file).startswith(GZIP):
        file, remarks = unpacking.gunzipped(file, scratch), ("gzip",)
    head, format_ = unpacking.head_of(file), source.format
    if not head:
        return []
    if OTHER_ARCHIVES.match(head):
        raise InputError(f"{file.name}: it is compressed, but not with gzip.\nUnpack it.")
    if format_ == "xlsx" or (format_ == "auto" and head.startswith(WORKBOOKS)):
        return _workbook(file, source, section, scratch)
    found: Readable | None
    if format_ == PARQUET or (format_ == "auto" and head.startswith(b"PAR1")):
        found = file, _parquet_layout(file)
    else:
        encoding = unpacking.encoding_of(file, source.encoding, section)
        file, remarks = unpacking.as_utf8(file, scratch, encoding), (*remarks, encoding)
        if format_ == "jsonl" or (format_ == "auto" and JSON_START.match(unpacking.head_of(file))):
            found = sniff_json(file, source, scratch)
        else:
            found = sniff_delimited(file, source, scratch)
    return [_located(*found, source, section, remarks)] if found else []


def _located(
    file: SourceFile, layout: Layout, source: Source, section: str, remarks: tuple[str, ...]
) -> Readable:
    limits.check_columns(file.name, len(layout.names))
    own = set(map(folded, layout.names))
    folder_names = tuple(name for name, _ in file.folder_values if folded(name) not in own)
    layout = replace(layout, folder_names=folder_names)
    positions = tuple(
        (key, position_of(column, layout.columns, file.name, f"{section}.{key.partition('[')[0]}"))
        for key, column in source.wanted_columns().items()
    )
    return file, replace(layout, positions=positions, remarks=remarks + layout.remarks)


def _parquet_layout(file: SourceFile) -> Layout:
    try:
        schema = pq.read_schema(file.path)
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(f"{file.name}: not a whole Parquet file ({error}).") from None
    return Layout(PARQUET, tuple(schema.names), parquet_types=tuple(map(str, schema.types)))


def _workbook(file: SourceFile, source: Source, section: str, scratch: Path) -> list[Readable]:
    """Sniff a workbook's sheets, and leave out those without the wanted columns, such as notes."""
    chosen = [source.sheet] if isinstance(source.sheet, str) else source.sheet
    as_csv, found, errors = source.model_copy(update={"separator": ","}), {}, []
    for name, sheet in unpacking.sheets_of(file, scratch, chosen, section).items():
        try:
            if readable := sniff_delimited(sheet, as_csv, scratch):
                layout = replace(readable[1], sheet=name)
                found[name] = _located(readable[0], layout, source, section, ("xlsx",))
        except NoColumnError as error:
            errors.append(error)
    if errors and (chosen or not found):
        raise errors[0]
    if len(found) > 1 and not chosen and source.wanted_columns():
        raise InputError(
            f"{file.name}: the sheets {', '.join(found)} all have the columns.\n"
            f"Set {section}.sheet to one of them, or to a list."
        )
    return list(found.values())
