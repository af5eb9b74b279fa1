"""Text that several commands print in the same form."""


def as_columns(rows: list[list[str]]) -> str:
    """The rows as lines of text, with their cells aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows)
