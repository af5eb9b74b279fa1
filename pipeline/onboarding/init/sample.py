"""Sample a source's rows, and count each column's values."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from math import isfinite
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from pipeline.config.sections import Section
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.sources.database import files_of
from pipeline.sources.delimited import split_lines
from pipeline.sources.discovery import SourceFile
from pipeline.sources.json_lines import records_of
from pipeline.sources.layout import JSON_LINES, PARQUET, Layout, folded, position_of
from pipeline.sources.sniffing import sniff

MAX_CELLS, MAX_FILES, ROWS_AT_ONCE = 8_000_000, 1000, 10_000
MAX_ROWS, LONGEST_CELL = 2_000_000, 300
FORMAT_NAMES = {JSON_LINES: "JSON Lines", PARQUET: "Parquet"}
SEPARATOR_NAMES = {"\t": "tab", " ": "space"}


@dataclass(frozen=True)
class Column:
    name: str
    reference: int | str  # as a config names it
    values: Counter[str]  # without the blanks

    @cached_property
    def numbers(self) -> Counter[float]:
        found: Counter[float] = Counter()
        for text, count in self.values.items():
            try:
                number = float(text.replace(",", "."))
            except ValueError:
                continue
            if isfinite(number):
                found[number] += count
        return found

    @property
    def is_numeric(self) -> bool:
        return self.numbers.total() > 0.95 * self.values.total()

    @property
    def examples(self) -> list[str]:
        """Distinct values from all over the sample."""
        return list(self.values)[:: len(self.values) // 500 + 1]

    def is_called(self, *names: str) -> bool:
        whole, last = self.name.replace(".", ""), self.name.rpartition(".")[2]
        return folded(whole) in names or folded(last) in names


@dataclass(frozen=True)
class Sample:
    label: str
    layout: Layout
    columns: list[Column]
    rows: int
    is_whole: bool
    files: int
    sheets: list[str]  # of a workbook, those with the largest one's columns

    def named(self, names: Sequence[str]) -> Column | None:
        """The column with the earliest of these folded names."""
        return next((c for name in names for c in self.columns if c.is_called(name)), None)

    def referred_to(self, reference: int | str, key: str) -> Column:
        """The column with this name or position. An error blames `key`."""
        return self.columns[position_of(reference, self.layout.columns, self.label, key)]

    def describe(self) -> str:
        layout = self.layout
        facts = [FORMAT_NAMES.get(layout.format, "delimited text"), *layout.remarks]
        if layout.sheet:
            facts = [*facts[1:], f'sheet "{layout.sheet}"']
        elif layout.separator:
            separator = SEPARATOR_NAMES.get(layout.separator) or repr(layout.separator)
            facts.append(f"separator {separator}")
        facts += ["no header"] * (not layout.header)
        rows = f"{self.rows:,} rows" if self.is_whole else f"a sample of {self.rows:,} rows"
        rows += f" in {self.files:,} files" * (self.files > 1)
        return f"{self.label}: {rows}; {', '.join(facts)}"


def take_sample(project: Project, section: str, scratch: Path) -> Sample:
    source = getattr(project.config, section).model_copy(update={"columns": Section()})
    files = files_of(project, source, section, scratch, MAX_ROWS)
    counts: dict[str, Counter[str]] = {}
    first: Layout | None = None
    rows, is_whole = 0, len(files) <= MAX_FILES
    chosen = files[:: len(files) // MAX_FILES + 1]
    for file in chosen:
        found = sniff(file, source, section, scratch)
        if not found:
            continue
        readable, layout = max(found, key=lambda each: each[0].path.stat().st_size)
        if first is None:
            first, sheets = layout, [each.sheet for _, each in found if each.names == layout.names]
        quota = min(MAX_ROWS, MAX_CELLS // len(layout.columns))
        stream = _rows(readable, layout)
        some = islice(stream, max(quota - rows, quota // len(chosen)))
        while block := list(islice(some, ROWS_AT_ONCE)):
            rows += len(block)
            for name, cells in zip(layout.names, zip_longest(*block, fillvalue=""), strict=False):
                counts.setdefault(folded(name), Counter()).update(cells)
        for name, value in readable.folder_values:
            counts.setdefault(folded(name), Counter())[value or ""] += 1
        is_whole &= next(stream, None) is None
    if first is None or not rows:
        raise InputError(
            f"{source.label}: it has no rows to look at.\nName an export that has some."
        )
    return Sample(source.label, first, _columns(first, counts), rows, is_whole, len(files), sheets)


def _columns(layout: Layout, counts: dict[str, Counter[str]]) -> list[Column]:
    columns, uses = [], Counter(map(folded, layout.columns))
    for position, name in enumerate(layout.columns):
        cells = counts.get(folded(name), Counter())
        values = Counter({v[:LONGEST_CELL]: n for v, n in cells.items() if v.strip()})
        is_unique = layout.header and name and uses[folded(name)] == 1
        is_folder = position >= len(layout.names)
        columns.append(Column(name, name if is_unique or is_folder else position, values))
    return columns


def _rows(file: SourceFile, layout: Layout) -> Iterator[list[str]]:
    if layout.format == PARQUET:
        for batch in pq.ParquetFile(file.path).iter_batches(ROWS_AT_ONCE):
            yield from (list(map(_text, row.values())) for row in batch.to_pylist())
    elif layout.format == JSON_LINES:
        for record in records_of(file):
            yield [_text(record.get(path)) for path in layout.json_paths]
    else:
        with file.path.open(encoding="utf-8", newline="") as lines:
            rows = islice(split_lines(lines, layout.separator, layout.spaced), layout.header, None)
            yield from (row.cells for row in rows if any(row.cells))


def _text(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps(value, default=str)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value)
