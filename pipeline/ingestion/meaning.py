"""A digest of what the stored events mean. A change of it makes training cold."""

from itertools import chain
from typing import Any

from pipeline.config import Config
from pipeline.config.sources import Events
from pipeline.ingestion.forgotten import forgotten_files
from pipeline.project import Project
from pipeline.runs.fingerprints import fingerprint
from pipeline.tables.declarations import SOURCE_FILES

MEANING = "meaning.json"  # in a night's folder: that of the events which passed its gate


def settings_digest(config: Config) -> str:
    own = ((each.reading(), each.database and each.database.query) for each in config.events)
    return fingerprint(*chain(*own), config.timezone)


def clock_digest(config: Config, source: Events) -> str:
    """A digest of the settings that give a row its time."""
    columns = source.columns
    return fingerprint(
        config.timezone, source.time_format, source.date_order, columns.time, columns.clock
    )


def settings_note(config: Config) -> dict[str, Any]:
    """For the note of `source_files`: digests of the settings that select and interpret events."""
    clocks = {each.name: clock_digest(config, each) for each in config.events}
    return {"settings": settings_digest(config), "clocks": clocks}


def stored_meaning(project: Project) -> str:
    return fingerprint(project.tables.note(SOURCE_FILES).get("settings"), forgotten_files(project))
