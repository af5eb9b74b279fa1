"""Tell whether a day's input has arrived, from the source files' times alone."""

from datetime import date
from typing import Any

from pipeline.errors import DamageError, GateError, InputError
from pipeline.project import Project
from pipeline.runs.failures import describe
from pipeline.scheduling import WAIT_TASK
from pipeline.sources.days import Days
from pipeline.sources.discovery import find_files, stamp_files
from pipeline.sources.entries import EPOCH, Stamp, read_entries
from pipeline.sources.forgotten import forgotten_files, without_forgotten


def has_arrived(project: Project, day: date) -> bool:
    """Whether the day is ingested or usually empty, or an unread file came since it began."""
    config, start = project.config, project.start_of(day)
    try:
        days, known = Days.of(project), read_entries(project.tables)
    except DamageError:
        return True  # ingest mends the table, or says how to
    if config.events.database or days.usual_events(day, config.gates.weeks) == 0:
        return True
    # An event that was from the future when it was read does not count, even once its day has come.
    is_reached = any(
        (entry["last_time"] or EPOCH) >= start for entry in known.values() if entry["stamp"]
    )
    if is_reached and any(day <= each <= project.today() for each in days.events):
        return True
    try:
        files = find_files(config, config.events, "events")
    except InputError:
        return False
    recent = [file for file in files if file.state[-1] >= start.timestamp() * 10**9]
    stamps = without_forgotten(stamp_files(config, recent, known), forgotten_files(project), known)
    return any(not now.gives_rows_of(Stamp.of(known.get(name))) for name, now in stamps.items())


def missing_input(project: Project, day: date) -> dict[str, Any]:
    config = project.config
    hours = config.airflow.delay_hours + config.airflow.wait_hours
    message = f"No new file for {day} came to {config.events.label} within {hours:g} hours."
    return describe(day, WAIT_TASK, GateError(message, "input arrived", "no file"))
