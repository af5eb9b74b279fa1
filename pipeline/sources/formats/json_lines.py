"""Detect the fields of JSON Lines, nested ones as `outer.inner`. A JSON array becomes lines."""

import ast
import json
import re
from collections.abc import Iterator
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from pipeline.config.sources import Source
from pipeline.errors import InputError
from pipeline.sources.formats import limits
from pipeline.sources.formats.schema import JSON_LINES, FileSchema, folded
from pipeline.sources.formats.text import check_line_length, head_of, scratch_copy
from pipeline.sources.source_file import SourceFile

SAMPLE_LINES = 1000
STRINGS = re.compile(r'"(?:[^"\\]++|\\.)*+"')

FieldPath = tuple[str, ...]


def sniff_json(
    file: SourceFile, source: Source, scratch: Path
) -> Iterator[tuple[SourceFile, FileSchema]]:
    wanted = {folded(c) for c in source.wanted_columns().values() if isinstance(c, str)}
    if _is_one_document(file):
        file = _as_lines(file, {re.split(r"[.\[]", name)[0] for name in wanted}, scratch)
    check_line_length(file)
    paths: dict[FieldPath, None] = {}
    for number, record in enumerate(_records(file)):
        paths |= dict.fromkeys(record)
        if number >= (SAMPLE_LINES if wanted else 50 * SAMPLE_LINES) and number % 100 == 0:
            found = {folded(".".join(path)) for path in paths}
            if all(
                name in found or re.sub(r"\[\].*|\.[^.]*$", "", name) in found for name in wanted
            ):
                break  # else a field that few records have is looked for to the end
        limits.check_columns(file.name, len(paths))
    # A field that is null in one record and an object in another is the object.
    parents = {path[:depth] for path in paths for depth in range(len(path))}
    leaves = tuple(path for path in paths if path not in parents)
    if not leaves:
        if head_of(file).strip(b" \t\r\n{}"):
            raise InputError(
                f"{file.name}: no line of it is a JSON object.\nMend it, or set its format."
            )
        return
    if wanted:
        leaves = tuple(sorted(leaves))  # so that files that differ in order are read together
    yield file, FileSchema(JSON_LINES, tuple(map(".".join, leaves)), json_paths=leaves)


def _records(file: SourceFile) -> Iterator[dict[FieldPath, Any]]:
    """Yield each line that holds an object, flattened. Spark rejects the other lines."""
    with file.path.open(encoding="utf-8") as lines:
        for line in lines:
            if isinstance(record := _parsed(line, file.name), dict):
                yield dict(_flattened(record, ()))


def _parsed(text: str, name: str) -> Any:
    if text.count("{") + text.count("[") > limits.NESTING:
        brackets = re.findall(r"[\[\]{}]", STRINGS.sub("", text))
        depths = accumulate(1 if each in "[{" else -1 for each in brackets)
        if max(depths, default=0) > limits.NESTING:
            raise _too_deep(name)
    try:
        return json.loads(text)
    except ValueError:
        try:
            # Amazon's older item files hold Python's literals, which Spark reads too.
            return ast.literal_eval(text) if text.startswith("{'") else None
        except (ValueError, SyntaxError):
            return None


def _too_deep(name: str) -> InputError:
    return limits.past_limit(name, f"it nests deeper than {limits.NESTING} levels", "Flatten it.")


def _flattened(record: dict[Any, Any], above: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, (*above, str(key)))
        else:
            yield (*above, str(key)), value


def _is_one_document(file: SourceFile) -> bool:
    if re.match(rb"\s*(\[|\{\s*[\r\n])", head_of(file)):
        return True
    with file.path.open("rb") as stream:
        lines = list(islice((line for line in stream if line.strip()), 2))
    return len(lines) == 1 and bool(re.search(rb":\s*\[\s*\{", lines[0]))


def _as_lines(file: SourceFile, wanted: set[str], scratch: Path) -> SourceFile:
    """Convert to JSON Lines an array of records, an object's only list, or indented objects."""
    if file.path.stat().st_size > limits.DOCUMENT_BYTES:
        what = "it is one JSON document of over 1 GiB"
        raise limits.past_limit(file.name, what, "Save it as JSON Lines.")
    text, offset, documents = file.path.read_text(encoding="utf-8").rstrip(), 0, []
    # Numbers stay as they were written, as ids must.
    decoder, space = json.JSONDecoder(parse_float=str, parse_int=str), re.compile(r"\s*")
    try:
        while offset < len(text):
            document, offset = decoder.raw_decode(text, space.match(text, offset).end())  # type: ignore[union-attr]
            documents.append(document)
    except RecursionError:
        raise _too_deep(file.name) from None
    except ValueError as error:
        raise InputError(
            f"{file.name}: not valid JSON ({error}).\nMend it, or copy it again."
        ) from None
    if len(documents) == 1 and isinstance(documents[0], dict):
        values = documents[0].values()
        lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        is_record = 2 * len(wanted & set(map(folded, documents[0]))) > len(wanted)  # a day's one
        documents = lists if len(lists) == 1 and not is_record else documents
    copy = scratch_copy(file, scratch)
    with copy.path.open("w", encoding="utf-8") as lines:
        for document in documents:
            records = document if isinstance(document, list) else [document]
            lines.writelines(f"{json.dumps(record)}\n" for record in records)
    return copy
