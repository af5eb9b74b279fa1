"""Read a database table or query through Spark's JDBC reader."""

import re
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.config.secrets import with_secrets, without_secrets
from pipeline.config.sources import Source
from pipeline.errors import InputError, NightrecError
from pipeline.project import Project
from pipeline.runs.fingerprints import fingerprint
from pipeline.runtime.spark import spark_path
from pipeline.sources.discovery import READER_VERSION, SourceFile, event_settings, find_files
from pipeline.sources.entries import Stamp
from pipeline.sources.parsing import parse_time

# The driver's class, and where Debian's package puts it.
DRIVERS = {"postgresql": ("org.postgresql.Driver", "/usr/share/java/postgresql.jar")}
UNDATED = "undated"


def files_of(
    project: Project, source: Source, section: str, scratch: Path, limit: int | None = None
) -> list[SourceFile]:
    """Find the section's files, or dump up to `limit` rows of its database to Parquet."""
    if (database := source.database) is None:
        return find_files(project.config, section)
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
        (rows.limit(limit) if limit else rows).write.parquet(spark_path(scratch / section))
    except (Py4JJavaError, PySparkException) as error:
        raise _explained(error, source, section) from None
    paths = sorted((scratch / section).glob("*.parquet"))
    return [SourceFile(path, source.label) for path in paths]


def _explained(error: Exception, source: Source, section: str) -> NightrecError:
    text = without_secrets(f"{error}\n{getattr(error, '_stackTrace', '') or ''}")
    causes = re.findall(r"(?:SQL|ClassNotFound)Exception: (.*)", text)
    problem = f"{source.label}: the database cannot be read ({(causes or text.splitlines())[0]})."
    if "ClassNotFound" in text or "No suitable driver" in text:
        return InputError(f"{problem}\nSet {section}.database.jar and .driver to its JDBC driver.")
    kind = NightrecError if re.search("refused|timed out|attempt failed", text) else InputError
    return kind(f"{problem}\nCheck {section}.path and {section}.database.")


def by_day(
    project: Project, text: DataFrame, known: list[str]
) -> tuple[DataFrame, dict[str, Stamp]]:
    """Treat each day's rows as a file with a stamp, so that only changed days are loaded.

    A known day with no rows counts as emptied if it lies between days that have rows. Any other
    such day counts as a deleted file, and keeps its events.
    """
    events, settings = project.config.events, event_settings(project.config)
    time = parse_time(F.col("time"), events.time_format)
    day = F.coalesce(F.to_date(time).cast("string"), F.lit(UNDATED))
    text = text.withColumn("source_file", F.concat(F.lit(f"{events.label}/"), day))
    digest = F.sum(F.xxhash64("raw").cast("decimal(38,0)"))
    sums = text.groupBy("source_file").agg(F.count("*"), digest)
    rows = {name: tuple(figures) for name, *figures in sums.collect()}
    undated = f"{events.label}/{UNDATED}"
    dated = sorted(set(rows) - {undated})
    emptied = [n for n in known if dated and (dated[0] < n < dated[-1] or n == undated)]
    read_with, stamps = fingerprint(READER_VERSION, settings), {}
    for name in (*rows, *emptied):
        state = fingerprint(READER_VERSION, rows.get(name), settings)
        stamps[name] = Stamp(state, fingerprint(rows.get(name, name)), read_with)
    return text, stamps
