"""A night on a pandas, Arrow or Spark frame, which is saved and then read like any file."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from pipeline.config.loading import DEFAULT_FILE, load_config
from pipeline.errors import InputError
from pipeline.night import run_night
from pipeline.onboarding.init import init
from pipeline.project import Project
from pipeline.runtime.spark import spark_path
from pipeline.tables.declarations import LIVE, TABLES, Table

log = logging.getLogger(__name__)

Frame: TypeAlias = pd.DataFrame | pa.Table | DataFrame
# While this is on, Spark refuses to change a session's copy of a key such as `spark.master`.
GUARDS_CORE_SETTINGS = "spark.sql.legacy.setCommandRejectsSparkCoreConfs"


def recommend(
    events: Frame,
    folder: str | Path,
    items: Frame | None = None,
    users: Frame | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    day: date | None = None,
    table: str = LIVE.name,
) -> Any:
    """Run the night behind `nightrec.recommend`. Ids are text here, as in every table."""
    _declared(table)  # refuse a wrong name before the night
    file, frames = Path(folder).absolute() / DEFAULT_FILE, {"events": events}
    frames |= {name: f for name, f in (("items", items), ("users", users)) if f is not None}
    paths = {name: frame_file(file, name) for name in frames}
    if file.exists():
        _require_own(file, paths, must_read_all=settings is None)
    file.parent.mkdir(parents=True, exist_ok=True)
    with _leaving_spark_as_found(frames.values()):
        for name, frame in frames.items():
            _save(frame, name, paths[name])
        if settings is not None or not file.exists():
            sources = {name: str(path) for name, path in paths.items()}
            # Ids must come back as they were given, so none is normalised unasked.
            for warning in init(file, sources, dict(settings or {}), keeps_ids=True).warnings:
                log.warning("Please check: %s", warning)
        project = Project(load_config(file))
        run_night(project, day)
    if isinstance(events, DataFrame):
        return project.tables.files(_declared(table)).frame(events.sparkSession)
    found = read_table(project, table)
    return found.to_pandas() if isinstance(events, pd.DataFrame) else found


def frame_file(config_file: Path, name: str) -> Path:
    """Where the frame `events`, `items` or `users` is saved."""
    return config_file.with_name(f"{name}.parquet")


def read_table(project: Project, name: str) -> pa.Table:
    table = _declared(name)
    order = [(column, "ascending") for column in table.key or ["load"]]
    return project.tables.files(table).dataset().to_table().sort_by(order)


def _declared(name: str) -> Table:
    if name not in TABLES:
        raise InputError(f'No table is called "{name}" (found: {", ".join(TABLES)}).')
    return TABLES[name]


@contextmanager
def _leaving_spark_as_found(frames: Iterable[Frame]) -> Iterator[None]:
    """Give the caller's Spark sessions their settings back, or stop the one that we started."""
    sessions = {frame.sparkSession for frame in frames if isinstance(frame, DataFrame)}
    if sessions or SparkSession.getActiveSession():
        sessions.add(SparkSession.builder.getOrCreate())  # the one that a night takes
    before = {session: session.conf.getAll for session in sessions}
    try:
        yield
    finally:
        for session, settings in before.items():
            _restore(session, settings)
        if not sessions and (started := SparkSession.getActiveSession()):
            started.stop()


def _restore(session: SparkSession, settings: dict[str, str]) -> None:
    session.conf.set(GUARDS_CORE_SETTINGS, "false")
    changed = {key for key, _ in session.conf.getAll.items() - settings.items()}
    for key in sorted(changed, key=lambda key: key == GUARDS_CORE_SETTINGS):
        if key in settings:
            session.conf.set(key, settings[key])
        else:
            session.conf.unset(key)


def _require_own(file: Path, paths: dict[str, Path], must_read_all: bool) -> None:
    config = load_config(file)
    for name in paths if must_read_all else ["events"]:
        source = config.events[0] if name == "events" else getattr(config, name)
        if not source or config.resolve(source.path) != paths[name]:
            raise InputError(
                f"{file} does not read {paths[name].name}, where the frame {name} would go.\n"
                "Name another folder, or for a new frame give settings, if only {}."
            )


def _save(frame: Frame, name: str, path: Path) -> None:
    """As one file, which replaces the last call's. A Spark frame passes through in batches."""
    with TemporaryDirectory(dir=path.parent) as scratch:
        if isinstance(frame, DataFrame):
            spark, kind = frame.sparkSession, "spark.sql.parquet.outputTimestampType"
            spark.conf.set(kind, "TIMESTAMP_MICROS")  # the default would lose the time zone
            frame.write.parquet(spark_path(Path(scratch, "parts")))
            rows = ds.dataset(Path(scratch, "parts"))
        else:
            rows = ds.dataset(_as_arrow(frame, name))
        with pq.ParquetWriter(Path(scratch, name), rows.schema) as writer:
            for batch in rows.to_batches():
                writer.write(batch)
        Path(scratch, name).replace(path)


def _as_arrow(frame: Frame, name: str) -> pa.Table:
    try:
        if not isinstance(frame, pd.DataFrame):
            return pa.table(frame)
        # An index with no name only numbers the rows.
        return pa.Table.from_pandas(frame, preserve_index=any(frame.index.names))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"The frame {name} cannot be read ({error}).\n"
            "Give a pandas, Arrow or Spark frame with one type in each column."
        ) from None
