"""Sample a source's rows with ingest's own reader, before any column is mapped."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.errors import InputError
from pipeline.onboarding.init.layout import WORDS, Layout, layout_of, plain
from pipeline.project import Project
from pipeline.sources.changes import spread
from pipeline.sources.database import files_of
from pipeline.sources.formats.frames import MALFORMED, as_text, field
from pipeline.sources.formats.schema import FileSchema, folded, position_of
from pipeline.sources.reading import own_columns

MAX_ROWS, MAX_CELLS, MAX_JSON_ROWS, MAX_SCHEMAS = 2_000_000, 4_000_000, 100_000, 20


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    reference: int | str  # as a config names it
    cells: pd.Series  # by row, without the blanks; a list gives several to its row

    @cached_property
    def values(self) -> Counter[str]:
        return Counter(self.cells.tolist())

    @cached_property
    def numbers(self) -> Counter[float]:
        found: Counter[float] = Counter()
        for text, count in self.values.items():
            with suppress(ValueError):
                if isfinite(number := float(text.replace(",", ".").lstrip("'"))):
                    found[number] += count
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
        names = self.name, self.name.rpartition(".")[2]
        return any(fnmatchcase(plain(name), plain(pattern)) for name in names)

    def beside(self, other: "Column") -> pd.Series:
        """The cells of the rows in which the other column is filled."""
        return self.cells[self.cells.index.isin(other.cells.index)]


@dataclass(frozen=True)
class Sample:
    label: str
    about: str
    schemas: dict[FileSchema, list[str]]  # with the names of their files
    sheets: list[str]
    columns: list[Column]
    rows: int
    is_whole: bool
    nulls: Counter[str]  # which count as blanks here
    layout: Layout

    @property
    def has_header(self) -> bool:
        return next(iter(self.schemas)).header

    def named(self, role: str) -> list[Column]:
        """The filled columns whose names fit the role: the layout's first, and the likeliest."""
        own, never = self.layout.columns.get(role), WORDS["never"].get(role, [])
        found = [c for name in own or [] for c in self.columns if c.is_called(name)]
        for name in WORDS["columns"][role] if own != [] else []:
            called = (c for c in self.columns if c.is_called(name))
            found += [c for c in called if "*" not in name or not any(map(c.is_called, never))]
        return [column for column in dict.fromkeys(found) if column.filled]

    def referred_to(self, reference: int | str, key: str) -> Column:
        """The column with this name or position; of a list, its items. An error blames `key`."""
        name = folded(str(reference)).replace("[]", "")
        inner = (
            c
            for c in (*self.named("item"), *self.columns)
            if c.name.endswith("[]") or "." in c.name
        )
        if found := [
            c
            for c in inner
            if name in (folded(c.name).removesuffix("[]"), folded(c.name).rpartition(".")[0])
        ]:
            return found[0]
        names = tuple(column.name for column in self.columns)
        return self.columns[position_of(reference, names, self.label, key)]


def take_sample(project: Project, section: str, layouts: list[Layout], scratch: Path) -> Sample:
    source = getattr(project.config, section)
    source = source.model_copy(update={"columns": source.columns.model_construct(**_keys(source))})
    files = files_of(project, source, section, scratch, lambda rows: rows.limit(MAX_ROWS))
    groups = list(
        islice(own_columns(project, spread(files), source, section, scratch), MAX_SCHEMAS)
    )
    if groups and not source.sheet and groups[0][1][0].sheet:  # the largest sheet, and its like
        largest = max(groups, key=lambda group: group[1][0].path.stat().st_size)[0].names
        groups = [
            group
            for group in groups
            if set(map(folded, group[0].names)) & set(map(folded, largest))
            and len(group[0].names) == len(largest)
        ]
    tables, is_whole = [], spread(files) == files and len(groups) < MAX_SCHEMAS
    names: dict[Any, tuple[str, int | str]] = {}
    for schema, _, frame in groups:
        quota = min(MAX_ROWS, MAX_CELLS // len(schema.columns)) // len(groups)
        texts = [as_text(frame, field(n), True).alias(field(n)) for n in range(len(schema.columns))]
        table = (
            frame.where(frame[MALFORMED].isNull() | frame[field(0)].isNotNull())
            .select(texts)
            .limit(quota)
            .toArrow()
            .to_pandas()
        )
        own = {
            n: name
            for name, n in schema.unambiguous.items()
            if name and (schema.header or n >= len(schema.names))
        }
        table.columns = [folded(own[n]) if n in own else n for n in range(len(texts))]
        for n, key in enumerate(table.columns):
            names.setdefault(key, (schema.columns[n], own.get(n, n)))
        tables.append(table)
        is_whole &= len(table) < quota
    if not sum(map(len, tables)):
        raise InputError(f"{source.label}: it has no rows to look at.\nName an export with some.")
    table = pd.concat(tables, ignore_index=True)
    nested = [key for key in table if section == "events" and _holds_json(table[key])]
    if nested and len(table) > MAX_JSON_ROWS:
        table, is_whole = table.head(MAX_JSON_ROWS), False
    found = [(*names[key], table[key]) for key in table if key not in nested]
    found += [
        (name, name, cells) for key in nested for name, cells in _inner(names[key][0], table[key])
    ]
    columns, nulls = [], Counter[str]()
    for name, reference, cells in found:
        text = cells.dropna().str.strip()
        nulls.update(text[is_null := text.isin(WORDS["nulls"])])
        columns.append(
            Column(name, reference, cells.dropna()[((text != "") & ~is_null).to_numpy()])
        )
    (schema, group, _), size = groups[0], f"{len(table):,} rows"
    layout = layout_of(layouts, section, [n for n, _ in names.values()] + [c.name for c in columns])
    facts = [schema.format, *group[0].saved_as, *["no header"] * (not schema.header)]
    facts += [f"separator {schema.separator!r}"] * bool(schema.separator and not group[0].sheet)
    facts += [f"layout {layout.name}"] * bool(layout.name)
    size = "a sample of " * (not is_whole) + size + f" in {len(files):,} files" * (len(files) > 1)
    about = f"{source.label}: {size}; {', '.join(facts)}"
    schemas = {each: [file.name for file in group] for each, group, _ in groups}
    sheets = [
        f.sheet
        for _, group, _ in groups
        for f in group
        if f.sheet and f.name == groups[0][1][0].name
    ]
    return Sample(
        source.label, about, schemas, sheets, columns, len(table), is_whole, nulls, layout
    )


def _keys(source: Any) -> dict[str, Any]:
    """No column is mapped, but for the one that joins lines to their orders."""
    blank = dict.fromkeys(type(source.columns).model_fields)
    return blank | ({"basket": source.columns.basket} if getattr(source, "orders", None) else {})


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str, parse_int=str)


def _holds_json(cells: pd.Series) -> bool:
    first = cells.dropna().head(20)
    return len(first) > 0 and all(isinstance(_parsed(text), list | dict) for text in first)


def _inner(name: str, cells: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    """The columns inside one of JSON: `items.sku` of records, or `skus[]` of plain values."""
    lists = cells.dropna().map(_parsed).map(lambda each: each if isinstance(each, list) else [each])
    elements = lists.explode().dropna()
    records = elements[[isinstance(each, dict) for each in elements]]
    if records.empty:
        yield f"{name}[]", elements.astype(str)
    for key, values in pd.json_normalize(records.tolist()).set_index(records.index).items():
        yield f"{name}.{key}", values.dropna().astype(str)
