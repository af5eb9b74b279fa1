"""Detect the separator, header and title lines of delimited text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pipeline.config.sources import Source
from pipeline.sources.formats import limits
from pipeline.sources.formats.quoting import quoting_of
from pipeline.sources.formats.schema import CSV, FileSchema, folded
from pipeline.sources.formats.text import check_line_length, copied
from pipeline.sources.free_form_dates import readings
from pipeline.sources.source_file import SourceFile

SEPARATORS = ("::", "\t", ",", ";", "|", " ")
SAMPLE_LINES, TITLE_ROWS = 300, 30
ID_NAME = re.compile(
    r"(parent|variant|item|product|article|user|customer)?(id|sku)|user|item|timestamp"
)
NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d*)?\s*")


class Row(NamedTuple):
    line: int  # the number of lines before it
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def sniff_delimited(
    file: SourceFile, source: Source, section: str, scratch: Path
) -> Iterator[tuple[SourceFile, FileSchema]]:
    """Detect the schema of a UTF-8 file. It has none if it has no row, not even a header."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
    check_line_length(file)
    with file.path.open(encoding="utf-8", newline="") as text:
        lines = list(islice(text, SAMPLE_LINES))
    separator, wanted = source.separator, source.wanted_columns()
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?[\r\n]*', lines[0], re.IGNORECASE)):
        separator, lines[0] = declared[1] if separator == "auto" else separator, "\n"
    if separator == "auto":
        separator = _separator(lines, list(wanted.values()))
    rows = _rows(lines, separator)
    if not rows:
        return
    rows = rows[_first_row(rows, list(wanted.values())) :]
    header = source.header if source.header != "auto" else _has_header(rows, wanted)
    body = rows[1:] if header else rows
    width = _usual_width(body or rows)
    names = [name.strip() for name in rows[0].cells] if header else [f"_c{n}" for n in range(width)]
    while len(names) > width and not names[-1]:
        names.pop()
    limits.check_columns(file.name, len(names))
    header_line = lines[rows[0].line].rstrip("\r\n") if header else ""
    quotes, spans = quoting_of(file, separator, rows[0].line, header_line, source, section)
    last_is_blank = not any(row.cells[-1].strip() for row in body if len(row.cells) == width)
    schema = FileSchema(
        CSV,
        tuple(names),
        separator=separator,
        header=header,
        header_line=header_line,
        spaced=all(cell.startswith(" ") for cell in rows[0].cells[1:]),
        ends_in_separator=width == len(names) + 1 and last_is_blank,
        quotes=quotes,
        quoted_newlines=spans,
    )
    yield copied(file, scratch, "utf-8", rows[0].line) if rows[0].line else file, schema


def _rows(lines: list[str], separator: str) -> list[Row]:
    if len(separator) > 1:
        rows = [Row(n, line.rstrip("\r\n").split(separator)) for n, line in enumerate(lines)]
    else:
        bare = (line.replace('\\"', "") for line in lines)  # where a backslash escapes quotes
        lines = [old if new.count('"') % 2 else new for old, new in zip(lines, bare, strict=True)]
        reader, rows, before = csv.reader(lines, delimiter=separator), [], 0
        with suppress(csv.Error):  # a quote that is never closed; it is refused later
            for cells in reader:
                rows.append(Row(before, cells))
                before = reader.line_num
    return [row for row in rows if row.filled]


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (width > 1, counts[width], width))


def _named(row: Row, wanted: list[int | str]) -> int:
    cells = {folded(cell.strip(' "')) for cell in row.cells}
    return sum(folded(column) in cells for column in wanted if isinstance(column, str))


def _separator(lines: list[str], wanted: list[int | str]) -> str:
    """Choose the separator that gives the wanted columns and rows of one width."""
    top = "".join(lines[:TITLE_ROWS])
    marks = Counter(re.findall(r"""[^\w\s"'.\-/+@()\[\]{}]""", top))
    others = [mark for mark, _ in marks.most_common(5)]

    def score(separator: str) -> tuple[int, ...]:
        rows = _rows(lines, separator)
        if not rows:
            return 0, False, False, False, 0
        rows = rows[_first_row(rows, wanted) :]
        width = len(rows[0].cells)
        found = _named(rows[0], wanted) + sum(c < width for c in wanted if isinstance(c, int))
        share = sum(len(row.cells) - width in (0, 1) for row in rows) / len(rows)
        is_even = width > 1 and share >= 0.75
        is_usual = width > 1 and separator in SEPARATORS[:-1]
        return found, is_even, is_usual, separator == " ", -rows[0].line

    return max(dict.fromkeys([*SEPARATORS, *others]), key=score)


def _first_row(rows: list[Row], wanted: list[int | str]) -> int:
    """The index of the header, or of the first row of data, below any title."""
    named = [_named(row, wanted) for row in rows[:TITLE_ROWS]]
    if any(named):
        return named.index(max(named))
    width = _usual_width(rows)
    for index, row in enumerate(rows[:TITLE_ROWS]):
        if len(row.cells) >= width - 1 and row.filled > max(width // 2, 1):
            # Rows that are merely sparse are data, unless a header follows them.
            above = rows[:index]
            titles = all(each.filled == 1 and not _is_value(each.cells[0]) for each in above)
            return index if titles or _looks_like_header(rows[index:]) else 0
    return 0


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or any(readings(cell)))


def _looks_like_header(rows: list[Row]) -> bool:
    """Whether the first row has no number or time, and an id's name or letters above digits."""
    if any(map(_is_value, rows[0].cells)):
        return False
    if any(ID_NAME.fullmatch(folded(cell)) for cell in rows[0].cells):
        return True
    for index, name in enumerate(rows[0].cells):
        below = [row.cells[index] for row in rows[1:20] if row.cells[index:] and row.cells[index]]
        has_digits = sum(any(map(str.isdigit, cell)) for cell in below)
        if name.strip() and not any(map(str.isdigit, name)) and has_digits > 0.8 * len(below):
            return True
    return len(rows) == 1


def _has_header(rows: list[Row], wanted: dict[str, int | str]) -> bool:
    if any(isinstance(column, str) for column in wanted.values()):
        return True
    position = wanted.get("columns.time")
    if isinstance(position, int) and position < len(rows[0].cells):
        cell = rows[0].cells[position]
        return bool(cell.strip()) and not any(map(str.isdigit, cell))
    return _looks_like_header(rows)
