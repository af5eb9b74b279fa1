"""Unpack compressed files, zip archives and workbooks into a scratch folder."""

import bz2
import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from pipeline.errors import InputError
from pipeline.sources.discovery import NO_DATA
from pipeline.sources.formats import limits
from pipeline.sources.formats.text import CHUNK_BYTES, head_of, scratch_copy
from pipeline.sources.source_file import SourceFile

PACKINGS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d(1AY&SY|\x17rE8P))|(?P<zip>PK\x03\x04)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[P-_]\*M\x18)|(?P<xz>\xfd7zXZ)|(?P<rar>Rar!\x1a)"
    rb"|(?P<sevenzip>7z\xbc\xaf)|(?P<tar>(?s:.{257})ustar(\0|  \0))"
)
OPENERS: dict[str, Callable[[Path], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "zstd": partial(pa.input_stream, compression="zstd"),
}
WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
EXACT_FLOATS = 1e15  # a spreadsheet keeps 15 digits


def unpacked(file: SourceFile, members: str | None, scratch: Path) -> Iterator[SourceFile]:
    """The file itself, or what it holds. One limit is for all of that."""
    pending, size = [file], len(head_of(file)) and file.path.stat().st_size
    room = max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * size)
    while pending:
        packing = PACKINGS.match(head_of(file := pending.pop(0)))
        if not (kind := packing and packing.lastgroup):
            yield file
            continue
        if kind not in (*OPENERS, "zip") or len(file.saved_as) == limits.PACKINGS:
            raise InputError(f"{file.name}: packed as {kind}, which is not read here.\nUnpack it.")
        try:
            if kind == "zip" and WORKBOOK_PARTS & set(zipfile.ZipFile(file.path).namelist()):
                yield file
                continue
            for member, stream in _streams(file, kind, members):
                pending.append(copy := replace(scratch_copy(file, scratch, kind), member=member))
                with stream, copy.path.open("wb") as plain:
                    while room >= 0 and (chunk := stream.read(CHUNK_BYTES)):
                        room -= plain.write(chunk)
                if room < 0:
                    what = f"it unpacks to more than {limits.UNPACKED_RATIO} times its size"
                    raise limits.past_limit(file.name, what, "If that is right, unpack it first.")
        except (EOFError, OSError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
            if getattr(error, "errno", None):  # the disk's fault, and not the file's
                raise
            what = f"not a whole {'zip or xlsx' if kind == 'zip' else kind}"
            raise InputError(f"{file.name}: {what} file ({error}).\nCopy it again.") from None


def _streams(file: SourceFile, kind: str, members: str | None) -> Iterator[tuple[str, Any]]:
    if kind != "zip":
        yield file.member, OPENERS[kind](file.path)
        return
    with zipfile.ZipFile(file.path) as archive:
        if any("_delta_log/" in name for name in archive.namelist()):
            raise InputError(f"{file.name}: it holds a Delta table.\nUnpack it.")
        names = [n for n in archive.namelist() if not any(map(NO_DATA.fullmatch, n.split("/")))]
        chosen = [n for n in names if n[-1] != "/" and fnmatch(f"/{n}", f"*/{members or '*'}")]
        if not 0 < len(chosen) <= (1 if file.member else limits.ARCHIVE_MEMBERS):
            raise InputError(
                f"{file.name}: it holds {len(chosen):,} files to read ({', '.join(names)[:300]}), "
                f"and may hold 1 to {limits.ARCHIVE_MEMBERS:,}, or 1 inside another archive.\n"
                "Unpack it, or choose its files with the key members."
            )
        yield from ((name, archive.open(name)) for name in chosen)


def sheets_of(file: SourceFile, scratch: Path, chosen: list[str], section: str) -> list[SourceFile]:
    """Convert the `chosen` sheets, or else every visible one, to CSV."""
    try:
        parts = zipfile.ZipFile(file.path).infolist() if zipfile.is_zipfile(file.path) else []
        if sum(part.file_size for part in parts) > limits.DOCUMENT_BYTES:
            raise limits.past_limit(file.name, "it unpacks to more than 1 GiB", "Save it as CSV.")
        with file.path.open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        if missing := [name for name in chosen if name not in workbook.sheet_names]:
            found = ", ".join(workbook.sheet_names)
            raise InputError(
                f'{file.name}: no sheet "{missing[0]}" (found: {found}).\n'
                f"Set {section}.sheet in the config."
            )
        visible = (s for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        names = chosen or [sheet.name for sheet in visible]
        sheets = [replace(scratch_copy(file, scratch, "xlsx"), sheet=name) for name in names]
        for copy in sheets:
            sheet = workbook.get_sheet_by_name(copy.sheet)
            limits.check_columns(file.name, sheet.width)
            with copy.path.open("w", encoding="utf-8", newline="") as text:
                rows = sheet.iter_rows() if sheet.height else ()
                csv.writer(text).writerows(map(_cell, row) for row in rows)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{file.name}: not a whole xlsx workbook ({error}).") from None
    return sheets


def _cell(value: Any) -> str:
    if isinstance(value, float | int) and not isinstance(value, bool):
        if abs(value) >= EXACT_FLOATS:
            return f"{value:.5E}"  # as it is shown; an id in this form is rejected
        return str(int(value)) if value == int(value) else str(value)
    return value.isoformat(" ") if isinstance(value, datetime) else str(value)
