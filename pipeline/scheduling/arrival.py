"""Tell whether a day's input has arrived, from the source files' times alone."""

from datetime import date
from typing import Any

from pipeline.config.sources import Events
from pipeline.errors import DamageError, GateError, InputError
from pipeline.histories.days import Days
from pipeline.ingestion.entries import EPOCH, Stamp, read_entries
from pipeline.ingestion.forgotten import forgotten_files, without_forgotten
from pipeline.ingestion.stamps import stamp_files
from pipeline.project import Project
from pipeline.runs.failures import describe
from pipeline.scheduling import WAIT_TASK
from pipeline.sources.discovery import find_files


def awaited_sources(project: Project, day: date) -> list[Events]:
    try:
        return [each for each in project.config.events if not _has_come(project, each, day)]
    except DamageError:
        return []  # ingest mends the table, or says how to


def _has_come(project: Project, source: Events, day: date) -> bool:
    """Whether the day is ingested or usually empty, or an unread file came since it began."""
    config, start = project.config, project.start_of(day)
    days, known = Days.of(project, source), read_entries(project.tables)
    if source.database or source.ended or days.usual_events(day, config.gates.weeks) == 0:
        return True
    own = (e for e in known.values() if e["stamp"] and config.source_called(e["source"]) is source)
    # An event that was from the future when it was read does not count, even once its day has come.
    is_reached = any((entry["last_time"] or EPOCH) >= start for entry in own)
    if is_reached and any(day <= each <= project.today() for each in days.events):
        return True
    try:
        files = find_files(config, source, source.section)
    except InputError:
        return False
    recent = [file for file in files if file.state[-1] >= start.timestamp() * 10**9]
    stamps = stamp_files(config, source, recent, known)
    stamps = without_forgotten(stamps, forgotten_files(project), known)
    return any(not now.gives_rows_of(Stamp.of(known.get(name))) for name, now in stamps.items())


def missing_input(project: Project, day: date) -> dict[str, Any]:
    config = project.config
    hours = config.airflow.delay_hours + config.airflow.wait_hours
    places = " or ".join(each.label for each in awaited_sources(project, day) or config.events)
    message = f"No new file for {day} came to {places} within {hours:g} hours."
    return describe(day, WAIT_TASK, GateError(message, "input arrived", "no file"))
