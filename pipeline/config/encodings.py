"""The encoding of a text file, as chardet finds it."""

from collections.abc import Iterable

import chardet

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Windows' own, in which programs that predate Unicode save.
CODE_PAGES = [*(f"cp{n}" for n in (874, 932, 949, *range(1250, 1258))), "gb18030", "big5hkscs"]
WESTERN = "cp1252"


def encoding_of(raw: bytes) -> str:
    found = chardet.detect(
        raw,
        include_encodings=[*UNICODE, *CODE_PAGES],
        max_bytes=len(raw) + 1,
        compat_names=False,
        no_match_encoding=None,
        empty_input_encoding=WESTERN,
    )
    return found["encoding"] or "utf-8"


def is_code_page(encoding: str) -> bool:
    return not encoding.startswith(("auto", "utf"))


def is_mostly_utf8(chunks: Iterable[bytes]) -> bool:
    """Read in a code page, each accented id of UTF-8 with a few stray bytes would change."""
    accents = strays = 0
    for text in (chunk.decode(errors="replace") for chunk in chunks):
        accents += len(text) - len(text.encode("ascii", "ignore"))
        strays += text.count("\ufffd")
    return 2 * strays <= accents


def decoded(raw: bytes, code_page: str = WESTERN, errors: str = "replace") -> str:
    if (encoding := encoding_of(raw)) in CODE_PAGES:
        encoding = "utf-8" if is_mostly_utf8([raw]) else code_page
    return raw.decode(encoding, errors)
