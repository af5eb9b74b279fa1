"""Read a database table or query through Spark's JDBC reader."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from pipeline.config.secrets import with_secrets, without_secrets
from pipeline.config.sources import Source
from pipeline.errors import InputError, NightrecError
from pipeline.project import Project
from pipeline.runtime.places import store_error
from pipeline.sources.dialects import Dialect, dialect_of
from pipeline.sources.discovery import find_files
from pipeline.sources.source_file import SourceFile
from pipeline.tables.files import SCRATCH_OPTIONS, write_frame_to


def files_of(
    project: Project,
    source: Source,
    section: str,
    scratch: Path,
    choose: Callable[[DataFrame], DataFrame] = lambda rows: rows,
) -> list[SourceFile]:
    """Find the section's files, or dump the chosen rows of its database to Parquet."""
    if source.database is None:
        return find_files(project.config, source, section)
    relation = Relation(project, source, section)
    return relation.dump(choose(relation.rows()), scratch)


class Relation:
    """The table or query of a source."""

    def __init__(self, project: Project, source: Source, section: str) -> None:
        database = source.database
        assert database
        self.project, self.source, self.section = project, source, section
        url = with_secrets(source.path, f"{section}.path")
        self.dialect = dialect = dialect_of(url)
        jar = project.config.resolve(database.jar) if database.jar else Path(dialect.jar)
        if database.jar and not jar.is_file():
            raise InputError(
                f"{jar}: no such file.\nSet {section}.database.jar to the JDBC driver."
            )
        if jar.is_file():
            project.spark.sql(f"ADD JAR {jar.absolute().as_uri()}")
        given = {"url": url, "driver": database.driver or dialect.driver} | {
            key: with_secrets(getattr(database, key) or "", f"{section}.database.{key}")
            for key in ("user", "password")
        }
        self.options = {key: value for key, value in given.items() if value}
        self.options |= {"fetchsize": "10000", "preferTimestampNTZ": "true", **dialect.options}
        self.name = database.table or f"({database.query}) nightrec_query"  # for after FROM
        self.schema = self._load(self.name).schema

    def rows(self, condition: str = "") -> DataFrame:
        """Read all rows, or those that meet a condition in the database's own SQL.

        Drivers hand times over in the JVM's zone, and Spark undoes that only for PostgreSQL. So a
        time with no zone is fetched as text, and an instant as seconds where the dialect says so.
        """
        dialect, selected, as_text, columns = self.dialect, [], [], []
        for each in self.schema:
            theirs, ours = dialect.quoted(each.name), f"`{each.name.replace('`', '``')}`"
            column = F.col(ours)
            if isinstance(each.dataType, T.TimestampNTZType):
                as_text.append(f"{ours} STRING")
                if not each.metadata.get("logical_time_type"):  # a time of day stays text
                    column = _local_time(column, dialect)
            elif isinstance(each.dataType, T.TimestampType) and dialect.seconds:
                theirs = f"{dialect.seconds.format(theirs)} AS {theirs}"
                column = F.timestamp_seconds(column)
            selected.append(theirs)
            columns.append(column.alias(each.name))
        table = self.name
        if condition or dialect.seconds:
            where = f" WHERE {condition}" if condition else ""
            table = f"(SELECT {', '.join(selected)} FROM {self.name}{where}) nightrec_rows"
        return self._load(table, customSchema=", ".join(as_text)).select(columns)

    def collect(self, query: str) -> list[Row]:
        """Run a query with a small result. PostgreSQL runs none in parallel that is paged."""
        with self._explaining():
            return self._load(f"({query}) nightrec_result", fetchsize="0").collect()

    def dump(self, rows: DataFrame, scratch: Path) -> list[SourceFile]:
        """Write rows to scratch Parquet, so that the database is asked for them once."""
        folder = self.project.storage.shared(scratch) / uuid4().hex
        with self._explaining():
            paths = write_frame_to(
                rows, to_arrow_schema(rows.schema), folder, (), **SCRATCH_OPTIONS
            )
        return [SourceFile(path, self.source.label) for path in paths]

    def _load(self, table: str, **options: str) -> DataFrame:
        reader = self.project.spark.read.format("jdbc")
        with self._explaining():
            return reader.options(**self.options | options, dbtable=table).load()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (Py4JJavaError, PySparkException) as error:
            raise store_error(error) or _explained(error, self.source, self.section) from None


def _local_time(text: Column, dialect: Dialect) -> Column:
    """Null for what is no time, such as infinity. Text that would only be written again stays."""
    if not dialect.spells_like_spark:
        return text.try_cast("timestamp_ntz")
    return F.when((F.substring(text, 5, 1) == "-") & ~text.endswith("BC"), text)


def _explained(error: Exception, source: Source, section: str) -> NightrecError:
    text = without_secrets(f"{error}\n{getattr(error, '_stackTrace', '') or ''}")
    causes = re.findall(r"(?:SQL|ClassNotFound)Exception: (.*)", text)
    problem = f"{source.label}: the database cannot be read ({(causes or text.splitlines())[0]})."
    if "ClassNotFound" in text or "No suitable driver" in text:
        return InputError(f"{problem}\nSet {section}.database.jar and .driver to its JDBC driver.")
    kind = NightrecError if re.search("refused|timed out|attempt failed", text) else InputError
    return kind(f"{problem}\nCheck {section}.path and {section}.database.")
