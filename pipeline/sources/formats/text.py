"""Give Spark plain UTF-8. It would turn a wrong byte into U+FFFD without a word."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from uuid import uuid4

from pipeline.config.encodings import CODE_PAGES, WESTERN, encoding_of, is_code_page, is_mostly_utf8
from pipeline.errors import InputError
from pipeline.sources.formats import limits
from pipeline.sources.source_file import SourceFile

HEAD_BYTES, CHUNK_BYTES = 1 << 16, 1 << 22
SAMPLE_CELLS = 2000
MIXED = "mostly UTF-8, but not all"
# A price such as "£2.55" says nothing of a language.
TELLING_WORD = re.compile(rb"\0|[\x80-\xff][\x80-\xffA-Za-z]")


class UnnamedCodePageError(InputError):
    """Text that is not Unicode, in a section that names no encoding."""

    section: str
    guess: str
    example: str


def scratch_copy(file: SourceFile, scratch: Path, *saved_as: str) -> SourceFile:
    return replace(file, place=scratch / uuid4().hex, saved_as=file.saved_as + saved_as)


def head_of(file: SourceFile) -> bytes:
    try:
        with file.path.open("rb") as stream:
            return stream.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{file.name}: cannot be read ({error.strerror}).") from None


def chunks_of(file: SourceFile) -> Iterator[bytes]:
    """A few MiB at a time, up to a line's end."""
    with file.path.open("rb") as stream:
        while chunk := stream.read(CHUNK_BYTES) + stream.readline(limits.LINE_BYTES):
            yield chunk


def check_line_length(file: SourceFile) -> None:
    for chunk in chunks_of(file):
        if len(chunk) - max(chunk.rfind(end, 0, -2) for end in b"\r\n") > limits.LINE_BYTES:
            what = f"a line is longer than {limits.LINE_BYTES // limits.MIB} MiB"
            raise limits.past_limit(file.name, what, "Save it with one row on each line.")


def as_utf8(file: SourceFile, configured: str, section: str, scratch: Path) -> SourceFile:
    """Unicode is known by its bytes. A code page can only be guessed, so it must be configured."""
    advice = f"Set {section}.encoding to the file's own, or save all of it as UTF-8."
    cells = _telling_cells(file)
    words = b" ".join(filter(TELLING_WORD.search, cells))
    found = encoding_of(words) if cells else "utf-8"
    if found in CODE_PAGES and is_mostly_utf8(chunks_of(file)):
        raise InputError(f"{file.name}: it is {MIXED}.\n{advice}")
    if found in CODE_PAGES and configured == "auto":
        raise _unnamed(file, section, words or cells[0], found, advice)
    is_as_configured = found in CODE_PAGES or (not cells and is_code_page(configured))
    encoding = configured if is_as_configured else found
    try:
        if encoding != "utf-8":
            file = copied(file, scratch, encoding)
        elif cells:
            for chunk in chunks_of(file):
                chunk.decode()
    except UnicodeError:
        what = MIXED if found == "utf-8" else f"not {encoding} text"
        raise InputError(f"{file.name}: it is {what}.\n{advice}") from None
    if b"\0" in head_of(file):
        raise InputError(f"{file.name}: it is no text, as it holds NUL bytes.\n{advice}")
    return replace(file, saved_as=(*file.saved_as, encoding))


def _unnamed(file: SourceFile, section: str, words: bytes, guess: str, advice: str) -> InputError:
    text = words.decode(guess, "replace")
    # "Müller" is the same in several code pages, of which this one is by far the commonest.
    guess = WESTERN if text == words.decode(WESTERN, "replace") else guess
    error = UnnamedCodePageError(
        f'{file.name}: it is not Unicode. It seems to be {guess} ("{text[:40]}").\n{advice}'
    )
    error.section, error.guess = section, guess
    error.example = f'"{text[:40]}" in {file.name}'
    return error


def _telling_cells(file: SourceFile) -> list[bytes]:
    """The head of UTF-16, or else the first accented cells: ids and dates would drown them."""
    if b"\0" in (head := head_of(file)):
        return [head]
    chunk = next((each for each in chunks_of(file) if not each.isascii()), b"")
    cells = dict.fromkeys(cell for cell in re.split(rb"[,;\t\r\n]", chunk) if not cell.isascii())
    return list(islice(cells, SAMPLE_CELLS))


def copied(file: SourceFile, scratch: Path, encoding: str, skipped_lines: int = 0) -> SourceFile:
    copy = scratch_copy(file, scratch)
    with (
        file.path.open(encoding=encoding, newline="") as text,
        copy.path.open("w", encoding="utf-8", newline="") as plain,
    ):
        list(islice(text, skipped_lines))
        shutil.copyfileobj(text, plain, CHUNK_BYTES)
    return copy
