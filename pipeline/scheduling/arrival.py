"""Tell whether a day's input has arrived, from the source files' times alone."""

from datetime import date
from typing import Any

from pipeline.errors import GateError, InputError
from pipeline.project import Project
from pipeline.runs.failures import describe
from pipeline.scheduling import WAIT_TASK
from pipeline.sources.days import Days
from pipeline.sources.discovery import event_settings, find_files
from pipeline.tables.declarations import SOURCE_FILES


def has_arrived(project: Project, day: date) -> bool:
    """Whether the day is ingested or usually empty, or an unread file came since it began."""
    config, days = project.config, Days.of(project)
    if config.events.database or max(days.events, default=date.min) >= day:
        return True
    if days.usual_events(day, config.gates.weeks) == 0:
        return True
    try:
        files = find_files(config, "events")
    except InputError:
        return False
    read = {row["source_file"]: row["stamp"] for row in project.tables.files(SOURCE_FILES).rows()}
    since, settings = project.start_of(day).timestamp(), event_settings(config)
    return any(
        f.path.stat().st_ctime >= since and read.get(f.name) != f.stamp(settings) for f in files
    )


def missing_input(project: Project, day: date) -> dict[str, Any]:
    config = project.config
    hours = config.airflow.delay_hours + config.airflow.wait_hours
    message = f"No new file for {day} came to {config.events.label} within {hours:g} hours."
    return describe(day, WAIT_TASK, GateError(message, "input arrived", "no file"))
