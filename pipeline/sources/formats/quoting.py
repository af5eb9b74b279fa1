"""Tell how delimited text is quoted, by the dialect of `csv` in which its rows come out even."""

import csv
import re
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

from pipeline.config.sources import Source
from pipeline.errors import InputError
from pipeline.sources.formats.text import chunks_of
from pipeline.sources.source_file import SourceFile

DIALECTS: dict[str, dict[str, Any]] = {
    "doubled": {},
    "backslash": {"escapechar": "\\", "doublequote": False},
    "none": {"quoting": csv.QUOTE_NONE},
}
PLAIN_BYTES = bytes(set(range(256)) - set(b'"\r\n'))


class Scan(NamedTuple):
    uneven_rows: int
    spans_lines: bool
    unclosed: int  # the first line whose quote would swallow rows, or 0


def quoting_of(
    file: SourceFile, separator: str, skipped: int, header: str, source: Source, section: str
) -> tuple[str, bool]:
    """The dialect's name, and whether a quoted field spans lines."""
    count, is_odd, is_escaped, quotes = 0, False, False, source.quotes or "doubled"
    for chunk in (each for each in chunks_of(file) if b'"' in each):
        marks, is_escaped = chunk.translate(None, PLAIN_BYTES), is_escaped or b'\\"' in chunk
        count, is_odd = count + marks.count(b'"'), is_odd or b'"' in marks.replace(b'""', b"")
    if len(separator) > 1 or count <= header.count('"') or quotes == "none":
        return "escapes" if quotes == "backslash" else "none", False
    if not (is_odd or is_escaped):
        return quotes, False
    scan = _scan(file, separator, skipped, quotes)
    if source.quotes is None and is_escaped and scan.uneven_rows:
        other = _scan(file, separator, skipped, "backslash")
        quotes, scan = ("backslash", other) if other < scan else (quotes, scan)
    may_be_bare = source.quotes is None and separator == "\t" and scan.spans_lines
    if may_be_bare and _scan(file, separator, skipped, "none").uneven_rows < max(scan[0], 1):
        return "none", False
    if scan.unclosed:
        raise InputError(
            f"{file.name}, line {scan.unclosed + skipped}: a quote opens a field and does not "
            f"close it on that row.\nClose the quote, or set {section}.quotes to none or backslash."
        )
    return quotes, scan.spans_lines


def _scan(file: SourceFile, separator: str, skipped: int, quotes: str) -> Scan:
    widths, broken, spans, unclosed = Counter[int](), 0, False, 0
    with file.path.open(encoding="utf-8", newline="") as text:
        lines = islice(text, skipped, None)
        reader = csv.reader(lines, delimiter=separator, strict=True, **DIALECTS[quotes])
        while True:
            line = reader.line_num + 1
            try:
                if (cells := next(reader, None)) is None:
                    return Scan(
                        broken + widths.total() - max(widths.values(), default=0), spans, unclosed
                    )
                widths[len(cells)] += bool(cells)
                is_swallowing = reader.line_num > line + 1 and _holds_rows(cells, separator)
            except csv.Error:
                broken, is_swallowing = broken + 1, reader.line_num > line
            spans, unclosed = spans or reader.line_num > line, unclosed or line * is_swallowing


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether a field's inner lines are all as wide as the table, and have digits, as rows do."""
    inner = [line for cell in cells for line in cell.splitlines()[1:-1]]
    are_rows = (
        line.count(separator) == len(cells) - 1 and re.search(r"\d{2}", line) for line in inner
    )
    return len(cells) > 2 and bool(inner) and all(are_rows)
