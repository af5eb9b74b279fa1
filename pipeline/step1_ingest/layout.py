"""Working out how a file is laid out, and where the configured columns are in it."""

import codecs
import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.config.schema import Source
from pipeline.errors import InputError
from pipeline.step1_ingest.sources import SourceFile

SEPARATORS = ("::", "\t", ",", ";", "|", " ")
SAMPLE_BYTES = 1 << 18
SAMPLE_ROWS = 200
CHUNK_BYTES = 1 << 22
BYTE_ORDER_MARKS = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
BINARY_FORMATS = {b"PK\x03\x04": "a zip or xlsx file", b"\x1f\x8b": "a gzip file"}


@dataclass(frozen=True)
class Layout:
    """Files with equal layouts are read together; Spark matches their columns by position."""

    names: tuple[str, ...]
    parquet_types: tuple[str, ...] = ()
    separator: str = ""
    header: bool = True
    encoding: str = "utf-8"
    spaced: bool = False  # a space follows each separator
    quoted: bool = False
    quoted_newlines: bool = False
    places: tuple[tuple[str, int], ...] = ()  # each wanted column's key and position


Layouts = dict[Layout, list[SourceFile]]


def group_by_layout(files: list[SourceFile], source: Source, section: str) -> Layouts:
    """Check every file before Spark starts, so that a wrong column is reported at once."""
    groups: Layouts = {}
    for file in files:
        if layout := sniff(file, source, section):
            groups.setdefault(layout, []).append(file)
    return groups


def sniff(file: SourceFile, source: Source, section: str) -> Layout | None:
    """The file's layout, or None if it is empty."""
    try:
        with file.path.open("rb") as stream:
            head = stream.read(SAMPLE_BYTES)
    except OSError as error:
        raise InputError(f"{file.name}: cannot be read ({error.strerror}).") from None
    if not head.removeprefix(codecs.BOM_UTF8).strip():
        return None
    if source.format == "parquet" or (source.format == "auto" and head.startswith(b"PAR1")):
        layout = _parquet_layout(file)
    else:
        layout = _text_layout(file, head, source, section)
    places = tuple(
        (key, _place(column, layout, file, f"{section}.{key.partition('[')[0]}"))
        for key, column in source.wanted_columns().items()
    )
    return replace(layout, places=places)


def _parquet_layout(file: SourceFile) -> Layout:
    try:
        schema = pq.read_schema(file.path)
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(f"{file.name}: not a whole Parquet file ({error}).") from None
    return Layout(tuple(schema.names), tuple(map(str, schema.types)))


def _text_layout(file: SourceFile, head: bytes, source: Source, section: str) -> Layout:
    for magic, kind in BINARY_FORMATS.items():
        if head.startswith(magic):
            raise InputError(f"{file.name}: this is {kind}.\nSave it as delimited text or Parquet.")
    encoding, has_quotes = _scan(file, head, source.encoding, section)
    lines = re.split(r"\r\n|\r|\n", head.decode(encoding, "ignore").removeprefix("\ufeff"))
    if len(head) == SAMPLE_BYTES and len(lines) > 1:
        lines.pop()  # cut short by the sample
    lines = [line for line in lines if line.strip()]
    wanted = list(source.wanted_columns().values())
    separator = source.separator if source.separator != "auto" else _separator(lines, wanted)
    rows = _split(lines, separator)
    header = source.header if source.header != "auto" else _has_header(rows, source)
    width = len(rows[0]) if header else Counter(map(len, rows)).most_common(1)[0][0]
    names = [name.strip() for name in rows[0]] if header else [f"_c{n}" for n in range(width)]
    quoted = has_quotes and len(separator) == 1
    newlines = quoted and _has_quoted_newlines(file, encoding, separator)
    spaced = all(cell.startswith(" ") for cell in rows[0][1:])
    return Layout(tuple(names), (), separator, header, encoding, spaced, quoted, newlines)


def _has_quoted_newlines(file: SourceFile, encoding: str, separator: str) -> bool:
    """Refuses a quote that is never closed, which would swallow the rows after it."""
    with file.path.open(encoding=encoding, newline="") as text:
        if not any(line.count('"') % 2 for line in text):
            return False
        text.seek(0)
        reader, found = csv.reader(text, delimiter=separator, strict=True), False
        while True:
            line = reader.line_num + 1
            try:
                if next(reader, None) is None:
                    return found
                found |= reader.line_num > line
            except csv.Error:
                if reader.line_num > line:
                    raise InputError(
                        f"{file.name}, line {line}: a quote opens a field and does not close it.\n"
                        "Close the quote, or remove it."
                    ) from None


def _scan(file: SourceFile, head: bytes, configured: str, section: str) -> tuple[str, bool]:
    """The first encoding that the whole file is valid in, and whether it holds a quote.

    Spark would turn a wrong byte into U+FFFD without a word, so a sample is not enough.
    """
    marked = BYTE_ORDER_MARKS.get(head[:2])
    guesses = [marked] if marked else ["utf-8", "cp1252", "iso8859-1"]
    for encoding in guesses if configured == "auto" else [configured.removesuffix("-sig")]:
        decoder, has_quotes = codecs.getincrementaldecoder(encoding)(), False
        try:
            with file.path.open("rb") as stream:
                while chunk := stream.read(CHUNK_BYTES):
                    has_quotes |= '"' in decoder.decode(chunk)
            decoder.decode(b"", final=True)
        except UnicodeError:
            continue
        if "\0" not in head.decode(encoding, "ignore"):
            return encoding, has_quotes
    kind = "text in a known encoding" if configured == "auto" else f"{configured} text"
    raise InputError(f"{file.name}: not {kind}.\nSet {section}.encoding to the file's own.")


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if len(separator) > 1:
        return [line.split(separator) for line in lines[:SAMPLE_ROWS]]
    csv.field_size_limit(max(csv.field_size_limit(), SAMPLE_BYTES))
    return list(islice(csv.reader(lines, delimiter=separator), SAMPLE_ROWS))


def _separator(lines: list[str], wanted: list[int | str]) -> str:
    """The first separator that gives the wanted columns and rows of one width."""

    def merit(separator: str) -> tuple[int, bool, bool, bool]:
        rows = _split(lines, separator)
        width, rows_of_width = Counter(map(len, rows)).most_common(1)[0]
        header = {_folded(name) for name in rows[0]}
        found = sum(_folded(c) in header if isinstance(c, str) else c < width for c in wanted)
        even = width > 1 and rows_of_width >= 0.9 * len(rows)
        return found, even, len(rows[0]) > 1, separator != " "

    return max(SEPARATORS, key=merit)


def _has_header(rows: list[list[str]], source: Source) -> bool:
    wanted = source.wanted_columns()
    if any(isinstance(column, str) for column in wanted.values()):
        return True
    # A header has no digit in the time column or, where there is none, above ids that all have one.
    place = int(wanted.get("columns.time", next(iter(wanted.values()))))
    digits = [any(map(str.isdigit, row[place])) for row in rows if place < len(row)]
    return bool(digits) and not digits[0] and ("columns.time" in wanted or all(digits[1:]))


def _folded(name: str) -> str:
    return name.strip().casefold()


def _place(column: int | str, layout: Layout, file: SourceFile, key: str) -> int:
    names = layout.names
    if isinstance(column, int):
        if column < len(names):
            return column
        raise InputError(
            f"{file.name}: no column {column} (found {len(names)}, counted from 0).\n"
            f"Set {key} in the config."
        )
    places = [place for place, name in enumerate(names) if name == column] or [
        place for place, name in enumerate(names) if _folded(name) == _folded(column)
    ]
    if len(places) == 1:
        return places[0]
    if places:
        raise InputError(
            f'{file.name}: two columns are called "{column}".\nSet {key} to a position.'
        )
    close = get_close_matches(column, names, n=1)
    hint = f', perhaps to "{close[0]}"' if close else " (to a position, if there is no header)"
    raise InputError(
        f'{file.name}: no column "{column}" (found: {", ".join(names)[:500]}).\n'
        f"Set {key} in the config{hint}."
    )
