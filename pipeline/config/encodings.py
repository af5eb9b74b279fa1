"""The encoding of a text file."""

import json
from collections.abc import Iterable

from bs4.dammit import UnicodeDammit

UNMARKED = ["utf-8", "cp1252", "iso8859-1"]


def encoding_of(head: bytes, chunks: Iterable[bytes]) -> str:
    """That of the byte order mark, else the first in which every chunk is valid."""
    if (marked := json.detect_encoding(head)) != "utf-8":
        return marked
    found = (UnicodeDammit(chunk, UNMARKED).original_encoding or "utf-8" for chunk in chunks)
    return max(found, key=UNMARKED.index)


def decoded(raw: bytes) -> str:
    return raw.decode(encoding_of(raw, [raw]), "replace")
