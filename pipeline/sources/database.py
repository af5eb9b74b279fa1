"""Read a database table or query through Spark's JDBC reader."""

import re
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from pipeline.config.secrets import with_secrets, without_secrets
from pipeline.config.sources import Source
from pipeline.errors import InputError, NightrecError
from pipeline.project import Project
from pipeline.runtime.places import store_error
from pipeline.sources.discovery import find_files
from pipeline.sources.source_file import SourceFile
from pipeline.tables.files import write_frame_to

# The driver's class, and where Debian's package puts it.
DRIVERS = {"postgresql": ("org.postgresql.Driver", "/usr/share/java/postgresql.jar")}


def files_of(
    project: Project,
    source: Source,
    section: str,
    scratch: Path,
    choose: Callable[[DataFrame], DataFrame] = lambda rows: rows,
) -> list[SourceFile]:
    """Find the section's files, or dump the chosen rows of its database to Parquet."""
    if (database := source.database) is None:
        return find_files(project.config, source, section)
    spark = project.spark
    url = with_secrets(source.path, f"{section}.path")
    driver, usual_jar = DRIVERS.get([*url.split(":"), ""][1], (None, ""))
    jar = project.config.resolve(database.jar) if database.jar else Path(usual_jar)
    if database.jar and not jar.is_file():
        raise InputError(f"{jar}: no such file.\nSet {section}.database.jar to the JDBC driver.")
    if jar.is_file():
        spark.sql(f"ADD JAR {jar.absolute().as_uri()}")
    given = {
        "dbtable": database.table,
        "query": database.query,
        "driver": database.driver or driver,
    }
    given |= {
        key: with_secrets(getattr(database, key) or "", f"{section}.database.{key}")
        for key in ("user", "password")
    }
    # Without preferTimestampNTZ, the machine's zone would be given to times that have none.
    options = {key: value for key, value in given.items() if value} | {
        "url": url,
        "fetchsize": "10000",
        "preferTimestampNTZ": "true",
    }
    try:
        rows = spark.read.format("jdbc").options(**options).load()
        schema, folder = to_arrow_schema(rows.schema), project.storage.shared(scratch) / uuid4().hex
        paths = write_frame_to(choose(rows), schema, folder)
    except (Py4JJavaError, PySparkException) as error:
        raise store_error(error) or _explained(error, source, section) from None
    return [SourceFile(path, source.label) for path in paths]


def _explained(error: Exception, source: Source, section: str) -> NightrecError:
    text = without_secrets(f"{error}\n{getattr(error, '_stackTrace', '') or ''}")
    causes = re.findall(r"(?:SQL|ClassNotFound)Exception: (.*)", text)
    problem = f"{source.label}: the database cannot be read ({(causes or text.splitlines())[0]})."
    if "ClassNotFound" in text or "No suitable driver" in text:
        return InputError(f"{problem}\nSet {section}.database.jar and .driver to its JDBC driver.")
    kind = NightrecError if re.search("refused|timed out|attempt failed", text) else InputError
    return kind(f"{problem}\nCheck {section}.path and {section}.database.")
