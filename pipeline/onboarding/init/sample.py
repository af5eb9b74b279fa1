"""Sample a source's rows with ingest's own reader, before any column is mapped."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.config import Config
from pipeline.config.sources import Source
from pipeline.errors import InputError
from pipeline.ingestion.changes import spread
from pipeline.onboarding.init.layout import WORDS, Layout, is_called, layout_of, names_for
from pipeline.project import Project
from pipeline.sources.database import files_of
from pipeline.sources.formats.frames import as_text, field
from pipeline.sources.formats.schema import folded, position_of
from pipeline.sources.numbers import COMMA, POINT, number_readings
from pipeline.sources.reading import Group, own_columns

MAX_ROWS, MAX_CELLS, MAX_JSON_ROWS, MAX_SCHEMAS = 2_000_000, 4_000_000, 100_000, 20


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    reference: int | str | list[int | str]  # as a config names it
    cells: pd.Series  # by row, without the blanks; a list gives several to its row

    @cached_property
    def values(self) -> Counter[str]:
        return Counter(self.cells.tolist())

    @cached_property
    def readings(self) -> dict[str, dict[str, float]]:
        """Each value that is a number, with what it is under each decimal mark that fits."""
        return {text: found for text in self.values if (found := number_readings(text))}

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The marks of the values that only one fits."""
        return {mark for each in self.readings.values() if len(each) == 1 for mark in each}

    @cached_property
    def numbers(self) -> Counter[float]:
        found: Counter[float] = Counter()
        mark = COMMA if self.decimal_marks == {COMMA} else POINT
        for text, each in self.readings.items():
            if isfinite(number := each.get(mark, max(each.values()))):
                found[number] += self.values[text]
        return found

    @property
    def filled(self) -> int:
        return int(self.cells.index.nunique())

    @property
    def is_numeric(self) -> bool:
        return self.numbers.total() > 0.95 * len(self.cells)

    @property
    def examples(self) -> list[str]:
        """Distinct values from all over the sample."""
        return list(self.values)[:: len(self.values) // 500 + 1]

    @property
    def in_sql(self) -> str:
        return self.name if self.name.isidentifier() and self.name.isascii() else f"`{self.name}`"

    def is_called(self, pattern: str) -> bool:
        return is_called(self.name, pattern)

    def split(self) -> "Column":
        parts = self.cells.str.strip("{} ").str.split(r"\s*[|,;]\s*", regex=True).explode()
        return Column(f"{self.name}[]", f"{self.name}[]", parts)

    def beside(self, other: "Column") -> pd.Series:
        """The cells of the rows in which the other column is filled."""
        return self.cells[self.cells.index.isin(other.cells.index)]


def joined(parts: list[Column]) -> Column:
    """Several columns as one, such as the parts of a date."""
    cells = pd.concat([part.cells.groupby(level=0).first() for part in parts], axis=1).dropna()
    texts = pd.Series(["-".join(row) for row in cells.to_numpy()], cells.index, object)
    references: list[Any] = [part.reference for part in parts]
    return Column(", ".join(part.name for part in parts), references, texts)


@dataclass(frozen=True)
class Sample:
    label: str
    files: int
    groups: list[Group]
    columns: list[Column]
    rows: int
    is_whole: bool
    nulls: Counter[str]  # which count as blanks here
    layout: Layout

    @property
    def has_header(self) -> bool:
        return self.groups[0].schema.header

    def describe(self) -> str:
        schema, (file, *_), _ = self.groups[0]
        facts = [schema.format, *file.saved_as] + ["no header"] * (not schema.header)
        facts += [f"separator {schema.separator!r}"] * bool(schema.separator and not file.sheet)
        facts += [f"layout {self.layout.name}"] * bool(self.layout.name)
        rows = f"{self.rows:,} rows" if self.is_whole else f"a sample of {self.rows:,} rows"
        rows += f" in {self.files:,} files" * (self.files > 1)
        rows += " (doubts about a column count only these)" * (not self.is_whole)
        return f"{self.label}: {rows}; {', '.join(facts)}"

    def named(self, role: str) -> list[Column]:
        """The filled columns whose names fit the role: the layout's first, and the likeliest."""
        names = names_for(role, [column.name for column in self.columns], self.layout)
        return [
            each for name in names for each in self.columns if each.name == name and each.filled
        ]

    def referred_to(self, reference: int | str | list[int | str], key: str) -> Column:
        """The column with this name or position; of a list, its items. An error blames `key`."""
        if isinstance(reference, list):
            return joined([self.referred_to(each, key) for each in reference])
        reference = reference.replace("[].", ".") if isinstance(reference, str) else reference
        for column in (*self.named("item"), *self.columns):
            if column.name.startswith((f"{reference}.", f"{reference}[]")):
                return column
        names = tuple(column.name for column in self.columns)
        if isinstance(reference, str) and reference.endswith("[]") and reference not in names:
            return self.referred_to(reference.removesuffix("[]"), key).split()
        return self.columns[position_of(reference, names, self.label, key)]


def unmapped(config: Config, section: str) -> Source:
    """A section's source, in which only the column that joins lines to their orders is mapped."""
    source = config.events[0] if section == "events" else getattr(config, section)
    blanks = dict.fromkeys(type(source.columns).model_fields.keys() - {"basket"})
    unused = dict.fromkeys(("where", "undo", "value", "customers"))
    return source.model_copy(update=unused | {"columns": source.columns.model_copy(update=blanks)})


def take_sample(project: Project, section: str, layouts: list[Layout], scratch: Path) -> Sample:
    source = unmapped(project.config, section)
    files = files_of(project, source, section, scratch, lambda rows: rows.limit(MAX_ROWS))
    found = own_columns(project, spread(files), source, section, scratch)
    groups = list(islice(found, MAX_SCHEMAS))
    if groups and groups[0].files[0].sheet and not source.sheet:  # other sheets hold notes
        largest = max(groups, key=lambda group: group.files[0].path.stat().st_size)
        groups = [each for each in groups if len(each.schema.names) == len(largest.schema.names)]
    names: dict[int | str, str] = {}
    quotas = [min(MAX_ROWS, MAX_CELLS // len(g.schema.columns)) // len(groups) for g in groups]
    tables = [_rows(group, quota, names) for group, quota in zip(groups, quotas, strict=True)]
    if not sum(map(len, tables)):
        raise InputError(f"{source.label}: it has no rows to look at.\nName an export with some.")
    table = pd.concat(tables, ignore_index=True)
    nested = [key for key in table if section == "events" and _holds_json(table[key])]
    rows = min(len(table), MAX_JSON_ROWS) if nested else len(table)
    cells = {key: table[key].head(rows).dropna() for key in table}
    for key in nested:
        cells |= _inner(names[key], cells.pop(key).map(_parsed))
    columns, nulls = [], Counter[str]()
    for key, each in cells.items():
        nulls.update((text := each.str.strip())[text.isin(WORDS["nulls"])])
        filled = each[~text.isin(["", *WORDS["nulls"]]).to_numpy()]
        columns.append(Column(names.get(key, key), key, filled))
    is_cut = rows < len(table) or any(map(int.__eq__, map(len, tables), quotas))
    is_whole = not is_cut and spread(files) == files and len(groups) < MAX_SCHEMAS
    layout = layout_of(layouts, section, [*names.values(), *(column.name for column in columns)])
    return Sample(source.label, len(files), groups, columns, rows, is_whole, nulls, layout)


def _rows(group: Group, quota: int, names: dict[int | str, str]) -> pd.DataFrame:
    """Label columns as a config would. `names` gathers the labels, each with its column's name."""
    schema, _, frame = group
    known = {folded(label): label for label in names if isinstance(label, str)}
    labels: list[int | str] = list(range(len(schema.columns)))
    for name, position in schema.unambiguous.items():
        if name and (schema.header or position >= len(schema.names)):
            labels[position] = known.get(folded(name), name)
    names |= dict(zip(labels, schema.columns, strict=True)) | names
    texts = [as_text(frame, field(n), as_json=True).alias(field(n)) for n in range(len(labels))]
    return frame.select(texts).limit(quota).toArrow().to_pandas().set_axis(labels, axis=1)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str, parse_int=str)


def _holds_json(cells: pd.Series) -> bool:
    first = cells[cells.str.len() > 0].head(20)
    return len(first) > 0 and all(isinstance(_parsed(text), list | dict) for text in first)


def _inner(name: str, values: pd.Series) -> dict[str, pd.Series]:
    """The columns inside one of JSON: `items.sku` of records, or `skus[]` of plain values."""
    elements = (
        values.map(lambda each: each if isinstance(each, list) else [each]).explode().dropna()
    )
    records = elements[[isinstance(each, dict) for each in elements]]
    if records.empty:
        is_list = any(isinstance(each, list) for each in values)
        texts = [each if isinstance(each, str) else json.dumps(each) for each in elements]
        return {name + "[]" * is_list: pd.Series(texts, elements.index, object)}
    table = pd.DataFrame(records.tolist(), records.index, dtype=object)
    return {k: v for key in table for k, v in _inner(f"{name}.{key}", table[key].dropna()).items()}
