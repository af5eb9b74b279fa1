"""Give Spark plain UTF-8. It would turn a wrong byte into U+FFFD without a word."""

import codecs
import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from uuid import uuid4

from pipeline.config.encodings import UNICODE, is_code_page, is_mostly_utf8, unicode_or
from pipeline.errors import InputError
from pipeline.sources.formats import limits
from pipeline.sources.source_file import SourceFile

HEAD_BYTES, CHUNK_BYTES = 1 << 16, 1 << 22


class EncodingError(InputError):
    """Bytes that are not text in the file's encoding, with what `init` needs to guess another."""

    file: str
    section: str
    chunk: bytes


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
    """The file as plain UTF-8. One whose bytes do not fit its encoding is refused."""
    advice = (
        f"Set {section}.encoding to the file's own, such as cp1252, or save all of it as UTF-8."
    )
    # Plain ASCII is the same in UTF-8 and in a code page.
    chunk = next((each for each in chunks_of(file) if not each.isascii()), b"")
    named = "utf-8" if configured in ("auto", *UNICODE.values()) else configured
    encoding = unicode_or(named, chunk)
    if chunk and is_code_page(encoding) and is_mostly_utf8(chunks_of(file)):
        raise InputError(f"{file.name}: it is mostly UTF-8, but not all.\n{advice}")
    try:
        if encoding != "utf-8":
            file = copied(file, scratch, encoding)
        elif chunk:
            for _ in codecs.iterdecode(chunks_of(file), encoding):
                pass
    except UnicodeError:
        error = EncodingError(f"{file.name}: not all of it is {encoding} text.\n{advice}")
        error.file, error.section, error.chunk = file.name, section, chunk
        raise error from None
    if b"\0" in head_of(file):
        raise InputError(f"{file.name}: it is no text, as it holds NUL bytes.\n{advice}")
    return replace(file, saved_as=(*file.saved_as, encoding))


def copied(file: SourceFile, scratch: Path, encoding: str, skipped_lines: int = 0) -> SourceFile:
    copy = scratch_copy(file, scratch)
    with (
        file.path.open(encoding=encoding, newline="") as text,
        copy.path.open("w", encoding="utf-8", newline="") as plain,
    ):
        list(islice(text, skipped_lines))
        shutil.copyfileobj(text, plain, CHUNK_BYTES)
    return copy
