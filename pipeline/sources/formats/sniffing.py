"""Detect each source file's format and columns, and make it readable for Spark."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pipeline.config import Config
from pipeline.config.sources import Source
from pipeline.errors import InputError
from pipeline.runtime.places import copy_file
from pipeline.sources.discovery import find_files
from pipeline.sources.formats import limits
from pipeline.sources.formats.delimited import sniff_delimited
from pipeline.sources.formats.json_lines import sniff_json
from pipeline.sources.formats.parquet import sniff_parquet
from pipeline.sources.formats.schema import (
    OF_ORDER,
    PARQUET,
    FileSchema,
    NoColumnError,
    folded,
    position_of,
    spellings_in,
)
from pipeline.sources.formats.text import as_utf8, head_of, scratch_copy
from pipeline.sources.formats.unpacking import unpacked
from pipeline.sources.formats.workbooks import sheets_of
from pipeline.sources.source_file import SourceFile

log = logging.getLogger(__name__)

EVERY_SHEET = "*"
WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
JSON_START = re.compile(rb"""(\s*(#|//|```).*\n)*\s*((\[\s*)?\{\s*["'}]|\[\s*\]\s*$)""")

Readable = tuple[SourceFile, FileSchema]

# `quantity < 0` or `0 > quantity`, as a whole condition or as one between AND and OR.
BELOW_ZERO = re.compile(
    r"""(?:^|\(|\b(?:and|or)\b) \s*
    (?: (`[^`]+`|[^\W\d]\w*) \s* <=? \s* 0(?:\.0*)? | 0(?:\.0*)? \s* >=? \s* (`[^`]+`|[^\W\d]\w*) )
    \s* (?=$|\)|\b(?:and|or)\b)""",
    re.IGNORECASE | re.VERBOSE,
)


def group_by_schema(
    config: Config, files: list[SourceFile], source: Source, section: str, scratch: Path
) -> dict[FileSchema, list[SourceFile]]:
    """Group files by schema. This needs no Spark, so a wrong column is reported at once."""
    groups: dict[FileSchema, list[SourceFile]] = {}
    joined: dict[str, str] = {}
    if orders := getattr(source, "orders", None):
        found = find_files(config, orders, f"{section}.orders")
        schemas = group_by_schema(config, found, orders, f"{section}.orders", scratch)
        joined = {folded(name): name for schema in schemas for name in schema.unambiguous}
    on_disk = (_on_disk(file, scratch) for file in files)
    for file in (each for packed in on_disk for each in unpacked(packed, source.members, scratch)):
        try:
            for readable, schema in _located(file, source, section, scratch, list(joined.values())):
                groups.setdefault(schema, []).append(readable)
        except InputError as error:
            inside = f"\nThat is {file.member}; {section}.members chooses among an archive's files."
            error.args = (f"{error}{inside if file.member else ''}",)
            raise
    return groups


def _on_disk(file: SourceFile, scratch: Path) -> SourceFile:
    if isinstance(file.place, Path):
        return file
    copy_file(file.place, (copy := scratch_copy(file, scratch)).path)
    return copy


def _sniff(file: SourceFile, source: Source, section: str, scratch: Path) -> Iterator[Readable]:
    """Detect a file's schema: none for an empty file, and one for each sheet of a workbook."""
    head, format_ = head_of(file), source.format
    if not head:
        return
    if format_ == "xlsx" or (format_ == "auto" and head.startswith(WORKBOOKS)):
        as_csv = source.model_copy(update={"separator": ",", "quotes": "doubled"})
        for sheet in sheets_of(file, scratch, _named_sheets(source), section):
            yield from sniff_delimited(sheet, as_csv, section, scratch)
    elif format_ == PARQUET or (format_ == "auto" and head.startswith(b"PAR1")):
        yield sniff_parquet(file, scratch)
    else:
        file = as_utf8(file, source.encoding, section, scratch)
        is_json = format_ == "jsonl" or (format_ == "auto" and JSON_START.match(head_of(file)))
        yield from (
            sniff_json(file, source, scratch)
            if is_json
            else sniff_delimited(file, source, section, scratch)
        )


def _named_sheets(source: Source) -> list[str]:
    names = [source.sheet] if isinstance(source.sheet, str) else source.sheet
    return [name for name in names if name != EVERY_SHEET]


def _located(
    file: SourceFile, source: Source, section: str, scratch: Path, joined: list[str]
) -> list[Readable]:
    """Find the wanted columns. Sheets without them, such as notes, are left out."""
    found, errors, named = [], [], _named_sheets(source)
    for readable, schema in _sniff(file, source, section, scratch):
        limits.check_columns(file.name, len(schema.names))
        schema = replace(schema, folder_names=_new(schema, list(dict(file.folder_values))))
        own = _new(schema, joined)
        schema = replace(schema, order_names=tuple(n if n in own else OF_ORDER + n for n in joined))
        is_left_out = named and readable.sheet and readable.sheet not in named
        try:
            schema = _with_positions(schema, source, file.name, section)
        except NoColumnError as error:
            errors += [] if is_left_out else [_with_dialect(error, schema, source, section)]
            continue
        if is_left_out:
            message = "%s: the sheet %s has the columns too, and is not read: see %s.sheet."
            log.warning(message, file.name, readable.sheet, section)
        else:
            found.append((readable, schema))
    if errors and (named or not found):
        raise errors[0]
    if len(found) > 1 and not source.sheet and source.wanted_columns():
        raise InputError(
            f"{file.name}: the sheets {', '.join(each.sheet for each, _ in found)} all have the "
            f"columns.\nSet {section}.sheet to one of them, to a list, or to '*' for all."
        )
    return found


def _with_dialect(
    error: InputError, schema: FileSchema, source: Source, section: str
) -> InputError:
    """Point to the separator, where the config's leaves a file in one piece."""
    if len(schema.names) > 1 or source.separator == "auto":
        return error
    return InputError(
        f"{str(error).splitlines()[0]}\nIt is not separated by {source.separator!r}, as "
        f"{section}.separator says. Save it like the other files, or set that key to auto."
    )


def _new(schema: FileSchema, names: list[str]) -> tuple[str, ...]:
    known = set(map(folded, schema.columns))
    return tuple({folded(name): name for name in names if folded(name) not in known}.values())


def _quantity_in(undo: str) -> dict[str, int | str]:
    """Take the one column that `undo` tests for being below zero as the quantity."""
    names = {"".join(groups).strip("`") for groups in BELOW_ZERO.findall(undo)}
    return {"columns.quantity": names.pop()} if len(names) == 1 else {}


def _inside(schema: FileSchema, name: str) -> tuple[str, int, str] | None:
    """The name, the position of the column that holds it, and its path in there."""
    for position, holder in enumerate(schema.columns):
        if found := re.fullmatch(rf"{re.escape(holder)}(?:\[\])?(?:\.(.+))?", name, re.I):
            return name, position, found[1] or ""
    return None


def _with_positions(schema: FileSchema, source: Source, name: str, section: str) -> FileSchema:
    """A name such as `items.sku` or `skus[]` that is no column is looked for inside one."""
    expressions = source.expressions()
    wanted = _quantity_in(expressions.get("undo", "")) | source.wanted_columns()
    if schema.json_paths:  # a day with no order has none of an order's fields
        roles = ["basket", "quantity", "title", "category", "other_id"]
        roles += ["rating"] * ("columns.type" in wanted)
        roles += ["user", "item"] * ("columns.visitor" in wanted)
        optional = ["fill_within", *(f"columns.{role}" for role in roles)]
        named = [column for key in optional if isinstance(column := wanted.get(key), str)]
        for key in ("undo", "value"):
            named += spellings_in(expressions.get(key, "")).values()
        absent = [n for n in _new(schema, named) if not _inside(schema, n)]
        schema = replace(schema, folder_names=(*schema.folder_names, *absent))
    words = [w for text in expressions.values() for w in spellings_in(text).values()]
    names = _new(schema, [*(c for c in wanted.values() if isinstance(c, str)), *words])
    schema = replace(schema, inner=tuple(filter(None, (_inside(schema, n) for n in names))))
    pair = [key for key in ("columns.item", "columns.other_item") if key in wanted]
    there = [k for k in pair if isinstance(c := wanted[k], int) or not _new(schema, [c])]
    if len(pair) > len(there) == 1:  # a file may have no event of one kind
        wanted |= dict.fromkeys(pair, wanted[there[0]])
    positions = (
        (key, position_of(column, schema.columns, name, f"{section}.{key.partition('[')[0]}"))
        for key, column in wanted.items()
    )
    return replace(schema, positions=tuple(positions))
