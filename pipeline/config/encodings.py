"""The encoding of a text file."""

import codecs
import re

import chardet

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = "cp1252"
# Windows' code pages, in which programs that predate Unicode save.
LEGACY = [*(f"cp{n}" for n in (874, 932, 949, *range(1250, 1257))), "gb18030", "big5hkscs"]
# Without such a byte inside a word, as in "£2.55" or "Città", nothing tells the code pages apart.
IN_A_WORD = re.compile(rb"[\x80-\xff][\x80-\xffA-Za-z]")


def telling_part(raw: bytes) -> bytes:
    """The cells that are not ASCII, which ids and dates would drown. UTF-16 stays whole."""
    cells = (cell for cell in re.split(rb"[,;\t\r\n]", raw) if not cell.isascii())
    return raw if b"\0" in raw else b"".join(cell + b" " for cell in dict.fromkeys(cells))


def encoding_of(raw: bytes, legacy: list[str]) -> str:
    """Of two code pages that give the same text, it is the Western one."""
    part = telling_part(raw)
    allowed = UNICODE + (legacy if IN_A_WORD.search(part) else [WESTERN])
    found = chardet.detect(part, include_encodings=allowed)["encoding"] or WESTERN
    is_western = part and part.decode(found, "replace") == part.decode(WESTERN, "replace")
    return WESTERN if is_western else codecs.lookup(found).name


def decoded(raw: bytes) -> str:
    return raw.decode(encoding_of(raw, [WESTERN]), "replace")
