"""Write down how a source's files are saved, so that ingest need not find out again."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from pipeline.config.encodings import encoding_of, is_code_page
from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.sample import Sample
from pipeline.onboarding.init.values import describe_numbers
from pipeline.sources.formats.schema import CSV, PARQUET
from pipeline.sources.formats.sniffing import EVERY_SHEET
from pipeline.sources.formats.text import EncodingError

Found = TypeVar("Found")


def with_encodings(draft: Draft, read: Callable[[], Found]) -> Found:
    """Read, and write down the guess at each code page, for the user to check."""
    while True:
        try:
            return read()
        except EncodingError as error:
            key, guess = f"{error.section}.encoding", encoding_of(error.chunk)
            if not guess or not is_code_page(guess) or key in draft.given | draft.lines:
                raise
            draft.set(key, guess, "a guess")
            cells = re.split(r"[,;\t\r\n]", error.chunk.decode(guess, "replace"))
            example = " ".join(dict.fromkeys(cell for cell in cells if not cell.isascii()))
            has_flag = error.section == "events" and not draft.source
            flag = "--encoding" if has_flag else f"--set '{key}=NAME'"
            draft.warnings.append(
                f'The text is read as {guess}, which gives "{example[:40]}" in {error.file}. '
                f"If that is garbled: {flag}."
            )


def describe_files(draft: Draft, sample: Sample, section: str) -> Sample:
    """Add the settings that any section's files may need."""
    draft.found.append(sample.describe())
    if not draft.get(f"{section}.path").startswith("jdbc:"):
        _describe_dialect(draft, sample, section)
    for key, value in sample.layout.settings.items():
        draft.set(key, value, f"from the layout {sample.layout.name}")
        if key == f"{section}.where" and key in draft.given:
            draft.require(value, section)
    describe_numbers(draft, sample, section)
    files = [file for group in sample.groups for file in group.files]
    sheets = [file.sheet for file in files if file.sheet and file.name == files[0].name]
    if len(sheets) > 1 and f"{section}.sheet" not in draft.given:
        draft.set(f"{section}.sheet", EVERY_SHEET, "each that has the columns, later ones too")
        draft.warnings.append(f"All of these sheets are read: {sheets}. Choose with --sheet.")
    if sample.nulls and f"{section}.nulls" not in draft.given:
        nulls = sorted({*sample.nulls, *draft.get(f"{section}.nulls", [])})
        draft.set(f"{section}.nulls", nulls, "these count as blank")
        draft.warnings.append(
            f"{' and '.join(sorted(sample.nulls))} in {sample.nulls.total():,} cells of "
            f"{sample.label} count as blank. If they are values: --set '{section}.nulls=[]'."
        )
    return sample


def _describe_dialect(draft: Draft, sample: Sample, section: str) -> None:
    files = [(group.schema, file) for group in sample.groups for file in group.files]
    texts = [
        (schema, file) for schema, file in files if schema.format != PARQUET and not file.sheet
    ]
    delimited = [schema for schema, _ in texts if schema.format == CSV]
    encodings = {file.saved_as[-1].removesuffix("-sig") for _, file in texts}
    seen: dict[str, set[Any]] = {
        "format": {"xlsx" if file.sheet else schema.format for schema, file in files},
        "encoding": set(filter(is_code_page, encodings)) or encodings,
        "separator": {schema.separator for schema in delimited if len(schema.names) > 1},
        "header": {schema.header for schema, _ in files if schema.format == CSV},
        "quotes": {schema.quotes for schema in delimited} - {"none", "escapes"},
    }
    for key, values in seen.items():
        if len(values) == 1 and f"{section}.{key}" not in draft.lines:
            draft.set(f"{section}.{key}", values.pop())
        elif len(values) > 1 and key != "quotes":
            draft.set(f"{section}.{key}", "auto", "the files differ")
