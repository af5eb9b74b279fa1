"""The encoding of a text file, as chardet finds it."""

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


def decoded(raw: bytes, code_page: str = WESTERN, errors: str = "replace") -> str:
    found = encoding_of(raw)
    return raw.decode(found if found in UNICODE else code_page, errors)
