"""Limits far above any real export, so that a damaged file is refused before it stalls a night."""

from pipeline.errors import InputError

MIB = 1 << 20
LINE_BYTES = 16 * MIB
COLUMNS = 2000
NESTING = 32
# Read into memory whole: a workbook, unpacked, or a JSON file that is one document.
DOCUMENT_BYTES = 1024 * MIB
# A packed file may always unpack to the first, and beyond that to so many times its size.
UNPACKED_BYTES, UNPACKED_RATIO = 256 * MIB, 200
ARCHIVE_MEMBERS, PACKINGS = 10_000, 3


def past_limit(name: str, what: str, advice: str) -> InputError:
    return InputError(f"{name}: {what}, which is past nightrec's limit.\n{advice}")


def check_columns(name: str, count: int) -> None:
    if count > COLUMNS:
        what = f"it has more than {COLUMNS:,} columns"
        raise past_limit(name, what, "Check the separator and the line ends, or export fewer.")
