"""The encoding of a text file, as turbohtml's port of Firefox's detector finds it."""

from collections.abc import Iterable

from turbohtml.detect import Detection, detect

# Browsers' names, and Python's.
UNICODE = {"UTF-8": "utf-8", "UTF-8-SIG": "utf-8-sig", "UTF-16LE": "utf-16", "UTF-16BE": "utf-16"}
CODE_PAGES = {f"windows-{n}": f"cp{n}" for n in (874, *range(1250, 1258))} | {
    "Shift_JIS": "cp932",
    "EUC-KR": "cp949",
    "GBK": "gb18030",
    "Big5": "big5hkscs",
}
CODECS = UNICODE | CODE_PAGES
# Latin letters count as Western ones. Without the hint, "£2.55" passes for the Polish "Ł2.55".
DETECTION = Detection(allowed=frozenset(CODECS), tld="uk")


def encoding_of(raw: bytes) -> str | None:
    return CODECS.get(detect(raw, DETECTION).encoding or "")


def unicode_or(named: str, raw: bytes) -> str:
    """Unicode is known by its bytes. A code page can only be guessed, so it must be named."""
    found = encoding_of(raw)
    return found if found and found in UNICODE.values() else named


def decoded(raw: bytes) -> str:
    """For a config, which must open as it was stored, even with a stray byte in a comment."""
    named = "utf-8" if is_mostly_utf8([raw]) else "cp1252"
    return raw.decode(unicode_or(named, raw), "replace")


def checked_text(raw: bytes, named: str) -> str:
    """For ids, which would match nothing if they were garbled."""
    text = raw.decode(encoding := unicode_or(named, raw))
    if "\0" in text or (is_code_page(encoding) and is_mostly_utf8([raw])):
        raise UnicodeError
    return text


def is_code_page(encoding: str) -> bool:
    return not encoding.startswith(("auto", "utf"))


def is_mostly_utf8(chunks: Iterable[bytes]) -> bool:
    """Read in a code page, each accented id of UTF-8 with a few stray bytes would change."""
    accents = strays = 0
    for text in (chunk.decode(errors="replace") for chunk in chunks):
        accents += len(text) - len(text.encode("ascii", "ignore"))
        strays += text.count("\ufffd")
    return accents > 0 and 2 * strays <= accents
