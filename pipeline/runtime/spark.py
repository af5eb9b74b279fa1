"""The Spark session, the same under the CLI and spark-submit. Spark is imported on first use."""

import atexit
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import models
from pipeline.config import Config
from pipeline.config.secrets import with_secrets
from pipeline.config.sections import is_url
from pipeline.errors import InputError
from pipeline.runtime.jvm_output import without_start_up_lines
from pipeline.runtime.progress import show_progress

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import SparkSession
    from pyspark.sql.types import StructType

MIN_JAVA = 17
SMALL_LOG_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m"  # the usual cache
HUGE_METHODS = "-XX:-DontCompileHugeMethods"  # the code that Spark generates to parse a row is one
PACKAGE_FOLDERS = (Path(__file__).parents[1], Path(models.__file__).parent)
LOG_SETTINGS = Path(__file__).with_name("log4j2.properties")
EXECUTOR_PYTHON = "spark.pyspark.python"
# Keys of `spark.conf` that Spark reads only as it starts the JVM.
LAUNCH_KEYS = (
    "spark.driver.memory",
    "spark.driver.extraClassPath",
    "spark.driver.extraLibraryPath",
    "spark.jars",
    "spark.jars.packages",
)


def java_version() -> int | None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=f"{home}/bin" if home else None)
    if java is None:
        return None
    printed = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    found = re.search(r'version "(?:1\.)?(\d+)', printed)
    return int(found[1]) if found else None


def require_java() -> int:
    version = java_version()
    if version is None or version < MIN_JAVA:
        raise InputError(
            f"Spark needs Java {MIN_JAVA} or newer (found: {version or 'none'}).\n"
            "Run `make setup`, or point JAVA_HOME at one."
        )
    return version


def launch_settings(config: Config, is_small: bool = False) -> dict[str, str]:
    """The settings that the JVM needs at its start. They go on a command line, so no secret may."""
    log_option = f"-Dlog4j2.configurationFile={LOG_SETTINGS.as_uri()}"
    # On a small log the JVM's optimising compiler costs more than it saves.
    options = config.spark.java_options or SMALL_LOG_OPTIONS * is_small
    settings = {
        "spark.driver.memory": config.spark.driver_memory,
        "spark.driver.extraJavaOptions": f"{log_option} {HUGE_METHODS} {options}".strip(),
        "spark.pyspark.driver.python": sys.executable,
    }
    if config.spark.master.startswith("local"):
        settings |= {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1"}
    given = {key: str(value) for key, value in config.spark.conf.items() if key in LAUNCH_KEYS}
    return settings | {key: value for key, value in given.items() if "${" not in value}


def start_spark(config: Config, is_small: bool) -> "SparkSession":
    from joblib import cpu_count
    from pyspark.sql import SparkSession

    if SparkSession.getActiveSession() is None:
        require_java()
    logging.getLogger("SQLQueryContextLogger").disabled = True  # it repeats each error, as JSON
    settings = launch_settings(config, is_small) | {
        "spark.app.name": f"nightrec-{config.name}",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": config.timezone,
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.sql.legacy.parquet.nanosAsLong": "true",
        # The default keeps checksums beside files, and fails on a name that holds a colon.
        "spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "4096",  # users, when scoring
        # Past so many groups in a task, Spark sorts the rows to collect lists. Its default is 128.
        "spark.sql.objectHashAggregate.sortBased.fallbackThreshold": "16384",
        "spark.sql.legacy.timeParserPolicy": "CORRECTED",
        # A row with the wrong number of fields is noticed only if all its fields are parsed.
        "spark.sql.csv.parser.columnPruning.enabled": "false",
        "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
        "spark.sql.files.maxPartitionBytes": "32MB",  # with larger tasks, cores wait for the last
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }
    # Spark takes a frame that Arrow reads for tiny, so only measured sizes may decide a broadcast.
    settings["spark.sql.autoBroadcastJoinThreshold"] = "-1" if is_url(config.home) else "10MB"
    settings["spark.sql.adaptive.autoBroadcastJoinThreshold"] = "10MB"
    if config.spark.master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        settings["spark.sql.shuffle.partitions"] = str(4 * cpu_count())
    if not _is_submitted(config):
        settings["spark.master"] = config.spark.master
    for key, value in config.spark.conf.items():
        text = str(value).lower() if isinstance(value, bool) else str(value)
        settings[key] = with_secrets(text, f"spark.conf.{key}")
    # PySpark takes the executors' Python from this variable alone.
    default_python = os.environ.get("PYSPARK_PYTHON", sys.executable)
    os.environ["PYSPARK_PYTHON"] = settings.get(EXECUTOR_PYTHON, default_python)
    with without_start_up_lines():
        spark = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    if sys.stderr.isatty():
        show_progress(spark.sparkContext)
    return spark


def _is_submitted(config: Config) -> bool:
    """Under a named Airflow connection, spark-submit has already been told the master."""
    return bool(config.airflow.spark_connection and "PYSPARK_GATEWAY_PORT" in os.environ)


def has_cluster(config: Config) -> bool:
    return _is_submitted(config) or not config.spark.master.startswith("local")


def is_local(spark: "SparkSession") -> bool:
    return bool(re.fullmatch(r"local(\[.*\])?", str(spark.sparkContext.master)))


@cache
def shipping_folder(spark: "SparkSession") -> Path:
    """A folder for the files sent to executors. Spark serves them until the session ends."""
    folder = Path(tempfile.mkdtemp(prefix="nightrec-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@cache
def ship_code(spark: "SparkSession") -> None:
    """Send this very code to a cluster's executors, which need only its dependencies."""
    if is_local(spark):
        return
    archive = shipping_folder(spark) / "nightrec.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        for folder in PACKAGE_FOLDERS:
            for path in folder.rglob("*.py"):
                zipped.write(path, path.relative_to(folder.parent))
    spark.sparkContext.addPyFile(archive.as_uri())


def spark_schema(schema: "pa.Schema") -> "StructType":
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(schema)


def spark_path(path: Path) -> str:
    """A path for Spark to write to. Without `file:`, a cluster would look in its HDFS."""
    return f"file:{path}"  # Hadoop takes it as it is, with no percent-encoding


def literal_path(path: Path) -> str:
    """A path for Spark to read, escaped to match only itself, as Spark takes it for a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", spark_path(path))
