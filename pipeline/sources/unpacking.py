"""Convert gzip files, workbooks and other encodings to plain UTF-8 text in a scratch folder."""

import codecs
import csv
import gzip
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import uuid4

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from pipeline.errors import InputError
from pipeline.sources import limits
from pipeline.sources.discovery import SourceFile

HEAD_BYTES, CHUNK_BYTES = 1 << 16, 1 << 22
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
EXACT_FLOATS = 1e15  # a spreadsheet keeps 15 digits


def scratch_copy(file: SourceFile, scratch: Path) -> SourceFile:
    return replace(file, path=scratch / uuid4().hex)


def head_of(file: SourceFile) -> bytes:
    try:
        with file.path.open("rb") as stream:
            return stream.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{file.name}: cannot be read ({error.strerror}).") from None


def gunzipped(file: SourceFile, scratch: Path) -> SourceFile:
    copy = scratch_copy(file, scratch)
    most = max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * file.path.stat().st_size)
    try:
        with gzip.open(file.path) as packed, copy.path.open("wb") as plain:
            while chunk := packed.read(CHUNK_BYTES):
                if plain.tell() + plain.write(chunk) > most:
                    what = f"it unpacks to more than {limits.UNPACKED_RATIO} times its size"
                    advice = "If that is right, unpack it yourself."
                    raise limits.past_limit(file.name, what, advice)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{file.name}: not a whole gzip file ({error}).\nCopy it again.") from None
    return copy


def as_utf8(file: SourceFile, scratch: Path, encoding: str, skipped_lines: int = 0) -> SourceFile:
    if encoding == "utf-8" and not skipped_lines:
        return file
    copy = scratch_copy(file, scratch)
    with (
        file.path.open(encoding=encoding, newline="") as text,
        copy.path.open("w", encoding="utf-8", newline="") as plain,
    ):
        for _ in islice(text, skipped_lines):
            pass
        shutil.copyfileobj(text, plain, CHUNK_BYTES)
    return copy


def encoding_of(file: SourceFile, configured: str, section: str) -> str:
    """Find the first encoding that the whole file is valid in.

    Spark would turn a wrong byte into U+FFFD without a word, so a sample is not enough.
    """
    head = head_of(file)
    marked = next((name for mark, name in BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)
    if marked and (configured == "auto" or configured.startswith(marked.removesuffix("-sig"))):
        guesses = [marked]
    elif configured != "auto":
        guesses = [configured]
    elif b"\0" in head[:2]:
        guesses = ["utf-16-le" if head[0] else "utf-16-be"]
    else:
        guesses = ["utf-8", "cp1252", "iso8859-1"]
    for encoding in guesses:
        if _is_valid(file, encoding) and "\0" not in head.decode(encoding, "ignore"):
            if encoding != guesses[0]:
                _refuse_damaged_utf8(file, section)
            return encoding
    kind = "text in a known encoding" if configured == "auto" else f"{configured} text"
    kind += ": it holds NUL bytes" * (b"\0" in head)
    raise InputError(
        f"{file.name}: not {kind}.\nSet {section}.encoding to the file's own, or save it as "
        "delimited text, JSON Lines, Parquet, xlsx or gzip."
    )


def chunks_of(file: SourceFile) -> Iterator[bytes]:
    with file.path.open("rb") as stream:
        yield from iter(lambda: stream.read(CHUNK_BYTES), b"")


def _is_valid(file: SourceFile, encoding: str) -> bool:
    try:
        for _ in codecs.iterdecode(chunks_of(file), encoding):
            pass
    except UnicodeError:
        return False
    return True


def _refuse_damaged_utf8(file: SourceFile, section: str) -> None:
    """Refuse UTF-8 with a few stray bytes: read as Windows-1252, each accented id would change."""
    letters = strays = 0
    for text in codecs.iterdecode(chunks_of(file), "utf-8", "replace"):
        strays += text.count("\ufffd")
        letters += len(text) - len(text.encode("ascii", "ignore"))
    if letters - strays >= strays:
        raise InputError(
            f"{file.name}: mostly UTF-8, but {strays:,} of its characters are not.\n"
            f"Save all of it in one encoding, or set {section}.encoding."
        )


def check_line_length(file: SourceFile) -> None:
    unended = 0
    for chunk in chunks_of(file):
        first = re.search(b"[\r\n]", chunk)
        if unended + (first.start() if first else len(chunk)) > limits.LINE_BYTES:
            what = f"a line is longer than {limits.LINE_BYTES // limits.MIB} MiB"
            raise limits.past_limit(file.name, what, "Save it with one row on each line.")
        last = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
        unended = len(chunk) - last - 1 if first else unended + len(chunk)


def sheets_of(
    file: SourceFile, scratch: Path, chosen: list[str], section: str
) -> dict[str, SourceFile]:
    """Convert the `chosen` sheets, or else every visible one, to CSV."""
    try:
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                if sum(part.file_size for part in archive.infolist()) > limits.DOCUMENT_BYTES:
                    what = "it unpacks to more than 1 GiB"
                    raise limits.past_limit(file.name, what, "Save it as CSV.")
        with file.path.open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        if missing := [name for name in chosen if name not in workbook.sheet_names]:
            found = ", ".join(workbook.sheet_names)
            raise InputError(
                f'{file.name}: no sheet "{missing[0]}" (found: {found}).\n'
                f"Set {section}.sheet in the config."
            )
        visible = [
            s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible
        ]
        sheets = {name: scratch_copy(file, scratch) for name in chosen or visible}
        for name, copy in sheets.items():
            sheet = workbook.get_sheet_by_name(name)
            limits.check_columns(file.name, sheet.width)
            with copy.path.open("w", encoding="utf-8", newline="") as text:
                rows = sheet.iter_rows() if sheet.height else ()
                csv.writer(text).writerows(map(_cell, row) for row in rows)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file.name}: not a whole xlsx workbook ({error}).\nIf it is a zip archive, unpack it."
        ) from None
    return sheets


def _cell(value: Any) -> str:
    if isinstance(value, float | int) and not isinstance(value, bool):
        if abs(value) >= EXACT_FLOATS:
            return f"{value:.5E}"  # as it is shown; an id in this form is rejected
        return str(int(value)) if value == int(value) else str(value)
    return value.isoformat(" ") if isinstance(value, datetime) else str(value)
