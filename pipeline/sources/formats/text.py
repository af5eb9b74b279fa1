"""Give Spark plain UTF-8. It would turn a wrong byte into U+FFFD without a word."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from uuid import uuid4

from pipeline.config.encodings import LEGACY, UNICODE, WESTERN, encoding_of
from pipeline.errors import InputError
from pipeline.sources.formats import limits
from pipeline.sources.source_file import SourceFile

HEAD_BYTES, CHUNK_BYTES = 1 << 16, 1 << 22
SAMPLE_CELLS = 2000
MIXED = "mostly UTF-8, but not all"
# Ids and dates would drown such words, and "£2.55" says nothing of a language.
ACCENTED_WORD = re.compile(rb"[\x80-\xff][\x80-\xffA-Za-z]")


class LegacyEncodingError(InputError):
    """A guess at an encoding that is too unsure to act on unseen."""

    section: str
    encoding: str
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
    advice = f"Set {section}.encoding to the file's own, or save all of it as UTF-8."
    sample = _sample_of(file)
    encoding = found = "utf-8" if sample is None else encoding_of(sample, [*UNICODE, *LEGACY])
    if configured != "auto" and ("utf" not in configured if sample is None else encoding in LEGACY):
        encoding = configured
    is_guess = configured == "auto" and encoding in LEGACY
    # Read in a legacy encoding, each accented id of UTF-8 with a few stray bytes would change.
    if (
        (is_guess or encoding == WESTERN)
        and sample
        and not sample.isascii()
        and _is_mostly_utf8(file)
    ):
        raise InputError(f"{file.name}: it is {MIXED}.\n{advice}")
    if is_guess and sample:
        _require_western(file, sample, encoding, section, advice)
        encoding = WESTERN
    try:
        if encoding != "utf-8":
            file = copied(file, scratch, encoding)
        elif sample is not None:
            for chunk in chunks_of(file):
                chunk.decode()
    except UnicodeError:
        what = MIXED if found == "utf-8" else f"not {encoding} text"
        raise InputError(f"{file.name}: it is {what}.\n{advice}") from None
    if b"\0" in head_of(file):
        raise InputError(f"{file.name}: it is no text, as it holds NUL bytes.\n{advice}")
    return replace(file, saved_as=(*file.saved_as, encoding))


def _require_western(
    file: SourceFile, sample: bytes, guess: str, section: str, advice: str
) -> None:
    """`auto` reads Windows-1252. Text that the guess reads otherwise must be seen by a person."""
    if (text := sample.decode(guess, "replace")) != sample.decode(WESTERN, "replace"):
        error = LegacyEncodingError(
            f'{file.name}: it seems to be {guess} ("{text[:40]}").\n{advice}'
        )
        error.section, error.encoding, error.example = section, guess, text[:40]
        raise error


def _sample_of(file: SourceFile) -> bytes | None:
    """What chardet is shown: the accented cells, or the head of UTF-16. None for ASCII."""
    if b"\0" in (head := head_of(file)):
        return head
    if not (chunk := next((each for each in chunks_of(file) if not each.isascii()), None)):
        return None
    cells = dict.fromkeys(filter(ACCENTED_WORD.search, re.split(rb"[,;\t\r\n]", chunk)))
    return b" ".join(islice(cells, SAMPLE_CELLS))


def _is_mostly_utf8(file: SourceFile) -> bool:
    texts = (chunk.decode(errors="replace") for chunk in chunks_of(file))
    return (
        sum(len(t) - len(t.encode("ascii", "ignore")) - 2 * t.count("\ufffd") for t in texts) >= 0
    )


def copied(file: SourceFile, scratch: Path, encoding: str, skipped_lines: int = 0) -> SourceFile:
    copy = scratch_copy(file, scratch)
    with (
        file.path.open(encoding=encoding, newline="") as text,
        copy.path.open("w", encoding="utf-8", newline="") as plain,
    ):
        list(islice(text, skipped_lines))
        shutil.copyfileobj(text, plain, CHUNK_BYTES)
    return copy
