"""Read `NULL`, `None` and the like as no id, where such an id would gather unrelated rows."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from pipeline.config.sources import Source

# What programs write for a missing value. `NA` is not among them, as it is also a code.
NO_ID = [
    *("NULL", "null", "Null", "\\N", "<null>", "(null)", "[NULL]", "None", "none", "nil"),
    *("nan", "NaN", "NAN", "<NA>", "N/A", "#N/A", "undefined", "(not set)"),
]
ROLES = {"user", "visitor", "person", "basket", "id", "parent"}  # an item may be called anything


def no_id_words(source: Source) -> list[str]:
    """`nulls: []` says that no word stands for a missing value."""
    return [] if source.nulls == [] else NO_ID


def without_missing_ids(mapped: dict[str, Column], source: Source) -> dict[str, Column]:
    """The columns by role, with null for each such word."""
    words = no_id_words(source)
    return {
        role: F.when(~F.trim(text).isin(words), text) if role in ROLES else text
        for role, text in mapped.items()
    }
