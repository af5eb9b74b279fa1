"""The encoding of a text file, as chardet finds it."""

import chardet

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = "cp1252"
# Windows' code pages, in which programs that predate Unicode save.
LEGACY = [*(f"cp{n}" for n in (874, 932, 949, *range(1250, 1257))), "gb18030", "big5hkscs"]


def encoding_of(raw: bytes, among: list[str]) -> str:
    found = chardet.detect(
        raw,
        include_encodings=among,
        max_bytes=len(raw) + 1,
        compat_names=False,
        empty_input_encoding=WESTERN,
    )
    return found["encoding"] or WESTERN


def decoded(raw: bytes) -> str:
    return raw.decode(encoding_of(raw, [*UNICODE, WESTERN]), "replace")
