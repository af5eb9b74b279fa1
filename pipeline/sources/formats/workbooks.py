"""Convert a workbook's sheets to CSV."""

import csv
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from pipeline.errors import InputError
from pipeline.sources.formats import limits
from pipeline.sources.formats.text import scratch_copy
from pipeline.sources.source_file import SourceFile

EXACT_FLOATS = 1e15  # a spreadsheet keeps 15 digits


def sheets_of(file: SourceFile, scratch: Path, named: list[str], section: str) -> list[SourceFile]:
    """The sheets that are visible or `named`."""
    try:
        parts = zipfile.ZipFile(file.path).infolist() if zipfile.is_zipfile(file.path) else []
        if sum(part.file_size for part in parts) > limits.DOCUMENT_BYTES:
            raise limits.past_limit(file.name, "it unpacks to more than 1 GiB", "Save it as CSV.")
        with file.path.open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        if missing := [name for name in named if name not in workbook.sheet_names]:
            found = ", ".join(workbook.sheet_names)
            raise InputError(
                f'{file.name}: no sheet "{missing[0]}" (found: {found}).\n'
                f"Set {section}.sheet in the config."
            )
        sheets = [
            replace(scratch_copy(file, scratch, "xlsx"), sheet=each.name)
            for each in workbook.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible or each.name in named
        ]
        for copy in sheets:
            sheet = workbook.get_sheet_by_name(copy.sheet)
            limits.check_columns(file.name, sheet.width)
            with copy.path.open("w", encoding="utf-8", newline="") as text:
                csv.writer(text).writerows(map(_cell, row) for row in _unmerged(sheet))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{file.name}: not a whole xlsx workbook ({error}).") from None
    return sheets


def _unmerged(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """The rows, with a merged cell's value in each row that it covers."""
    if sheet.start is None:
        return
    # Rows count from the sheet's top, and their cells from the first column that is used.
    last_rows = {first: last[0] for first, last in sheet.merged_cell_ranges or ()}
    merged: dict[int, tuple[int, Any]] = {}
    for number, row in enumerate(sheet.iter_rows()):
        for column, value in enumerate(row if last_rows else (), sheet.start[1]):
            if (number, column) in last_rows:
                merged[column - sheet.start[1]] = last_rows[number, column], value
        for place, (last_row, value) in merged.items():
            if number <= last_row:
                row[place] = value
        yield row


def _cell(value: Any) -> str:
    if isinstance(value, float | int) and not isinstance(value, bool):
        if abs(value) >= EXACT_FLOATS:
            return f"{value:.5E}"  # as it is shown; an id in this form is rejected
        return str(int(value)) if value == int(value) else str(value)
    return value.isoformat(" ") if isinstance(value, datetime) else str(value)
