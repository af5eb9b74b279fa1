"""Unpack compressed files and zip archives into a scratch folder."""

import bz2
import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.sources.discovery import NO_DATA
from pipeline.sources.formats import limits
from pipeline.sources.formats.text import CHUNK_BYTES, head_of, scratch_copy
from pipeline.sources.source_file import SourceFile

PACKINGS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d(1AY&SY|\x17rE8P))|(?P<zip>PK\x03\x04)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[P-_]\*M\x18)|(?P<xz>\xfd7zXZ)|(?P<rar>Rar!\x1a)"
    rb"|(?P<sevenzip>7z\xbc\xaf)|(?P<tar>(?s:.{257})ustar(\0|  \0))"
)
OPENERS: dict[str, Callable[[Path], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "zstd": partial(pa.input_stream, compression="zstd"),
}
WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}


def unpacked(file: SourceFile, members: str | None, scratch: Path) -> Iterator[SourceFile]:
    """The file itself, or what it holds. One limit is for all of that."""
    pending, size = [file], len(head_of(file)) and file.path.stat().st_size
    room = max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * size)
    while pending:
        packing = PACKINGS.match(head_of(file := pending.pop(0)))
        if not (kind := packing and packing.lastgroup):
            yield file
            continue
        if kind not in (*OPENERS, "zip") or len(file.saved_as) == limits.PACKINGS:
            raise InputError(f"{file.name}: packed as {kind}, which is not read here.\nUnpack it.")
        try:
            if kind == "zip" and WORKBOOK_PARTS & set(zipfile.ZipFile(file.path).namelist()):
                yield file
                continue
            for member, stream in _streams(file, kind, members):
                pending.append(copy := replace(scratch_copy(file, scratch, kind), member=member))
                with stream, copy.path.open("wb") as plain:
                    while room >= 0 and (chunk := stream.read(CHUNK_BYTES)):
                        room -= plain.write(chunk)
                if room < 0:
                    what = f"it unpacks to more than {limits.UNPACKED_RATIO} times its size"
                    raise limits.past_limit(file.name, what, "If that is right, unpack it first.")
        except (EOFError, OSError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
            if getattr(error, "errno", None):  # the disk's fault, and not the file's
                raise
            what = f"not a whole {'zip or xlsx' if kind == 'zip' else kind}"
            raise InputError(f"{file.name}: {what} file ({error}).\nCopy it again.") from None


def _streams(file: SourceFile, kind: str, members: str | None) -> Iterator[tuple[str, Any]]:
    if kind != "zip":
        yield file.member, OPENERS[kind](file.path)
        return
    with zipfile.ZipFile(file.path) as archive:
        if any("_delta_log/" in name for name in archive.namelist()):
            raise InputError(f"{file.name}: it holds a Delta table.\nUnpack it.")
        names = [n for n in archive.namelist() if not any(map(NO_DATA.fullmatch, n.split("/")))]
        chosen = [n for n in names if n[-1] != "/" and fnmatch(f"/{n}", f"*/{members or '*'}")]
        if not 0 < len(chosen) <= (1 if file.member else limits.ARCHIVE_MEMBERS):
            raise InputError(
                f"{file.name}: it holds {len(chosen):,} files to read ({', '.join(names)[:300]}), "
                f"and may hold 1 to {limits.ARCHIVE_MEMBERS:,}, or 1 inside another archive.\n"
                "Unpack it, or choose its files with the key members."
            )
        yield from ((name, archive.open(name)) for name in chosen)
