"""Find the columns of a group of files that are read as numbers, and settle how each is written."""

from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.config.sources import Source
from pipeline.sources.expressions import Role, Use, numeric_uses, spelled_out
from pipeline.sources.formats.frames import MALFORMED, RAW, as_text, field
from pipeline.sources.formats.schema import JSON_LINES, FileSchema
from pipeline.sources.numbers import Survey, as_number, is_unreadable, needs_survey, survey
from pipeline.sources.source_file import SourceFile

ALWAYS_NUMBERS = "columns.rating", "columns.quantity"
LIKE_THOUSANDS = r"^-?[1-9]\d{0,2}\.\d{3}$"
FIRST_ROWS = 1000


class NumericColumns:
    """Making one costs a pass over the rows, if the config reads any text as a number.

    With `lazily`, that survey is left out if the first rows have only plain numbers. If any later
    row then `is_unsurveyed`, the caller must read all again without `lazily`.
    """

    def __init__(
        self,
        frame: DataFrame,
        schema: FileSchema,
        files: list[SourceFile],
        source: Source,
        section: str,
        lazily: bool,
    ) -> None:
        self.frame, self.schema, self.source, self.section = frame, schema, source, section
        self.sheets = [file.name for file in files if file.sheet]
        at = dict(schema.positions)
        self.mapped = {
            key: n
            for key, n in at.items()
            if key in ALWAYS_NUMBERS
            or (key.startswith("features") and n != at.get("columns.category"))
        }
        self.expressions = {key: spelled_out(e, schema) for key, e in source.expressions().items()}
        self.uses = {
            key: list(numeric_uses(each, schema, key == "value"))
            for key, each in self.expressions.items()
        }
        uses = [use for each in self.uses.values() for use in each]
        used = {use.position for use in uses}
        wanted = {*self.mapped.values(), *used}
        texts = {n: self.text(n) for n in wanted if self._type(n) == T.StringType()}
        # In a row with too many fields, a cell may belong to another column.
        is_aligned = F.isnull(MALFORMED) | F.isnull(field(len(schema.names) - 1))
        is_odd = is_aligned & reduce(Column.__or__, map(needs_survey, texts.values()), F.lit(False))
        # Only a survey can tell whether such a column is meant as numbers at all.
        lazily &= not any(use.role is Role.ORDERED and use.position in texts for use in uses)
        if lazily and texts and frame.limit(FIRST_ROWS).where(is_odd).isEmpty():
            # A plain number needs no rewriting, but an expression would fail on any other text.
            self.surveys = {n: Survey(numbers=1) for n in used & texts.keys()}
            self.is_unsurveyed = is_odd
        else:
            self.surveys, self.is_unsurveyed = survey(frame.where(is_aligned), texts), F.lit(False)

    def text(self, position: int) -> Column:
        """A column as text. A stored number such as 1.125 gains a 0, so that it has one reading."""
        text, schema = as_text(self.frame, field(position)), self.schema
        if isinstance(self._type(position), T.FractionalType):
            is_stored = F.lit(True)
        elif schema.format == JSON_LINES or position >= len(schema.columns) - len(schema.inner):
            is_stored = ~F.col(RAW).contains(F.concat(F.lit('"'), text))
        elif self.sheets:  # a workbook's numbers arrive without trailing zeros
            is_stored = F.col("source_file").isin(self.sheets) & ~text.endswith("0")
        else:
            return text
        return F.when(is_stored & text.rlike(LIKE_THOUSANDS), F.concat(text, F.lit("0"))).otherwise(
            text
        )

    def of_mapped(self) -> dict[str, Column]:
        """By config key, the columns that hold numbers, as text that Spark can cast."""
        found = {}
        for key, n in self.mapped.items():
            if n in self.surveys and key in ALWAYS_NUMBERS:
                found[key] = F.coalesce(self._number(n), self.text(n))
            elif n in self.surveys and not self.surveys[n].texts:  # else they are categories
                found[key] = self._number(n)
        return found

    def of_expression(self, key: str) -> dict[Use, Column]:
        """The numbers for each place where an expression uses a text column as one."""
        found = {}
        for use in (each for each in self.uses[key] if each.position in self.surveys):
            seen = self.surveys[use.position]
            if use.role is Role.SIGN:
                found[use] = as_number(self.text(use.position))
            elif use.role is Role.NUMBER or seen.numbers > seen.texts:
                found[use] = self._number(use.position)
        return found

    def first_unreadable(self, positions: list[int]) -> Column:
        """The name of the first of these columns whose cell is no number; else null."""
        names = (
            F.when(is_unreadable(self.text(n)), F.lit(self.schema.columns[n]))
            for n in positions
            if n in self.surveys and self.surveys[n].texts
        )
        return F.coalesce(*names, F.lit(None).cast("string"))

    def _number(self, position: int) -> Column:
        name, mark = self.schema.columns[position], self.source.decimal_mark
        prefers_comma = self.surveys[position].prefers_comma(name, self.section, mark)
        return as_number(self.text(position), prefers_comma)

    def _type(self, position: int) -> T.DataType:
        return self.frame.schema[field(position)].dataType
