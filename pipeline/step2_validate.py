"""Gate the events up to the night's end. Later steps read the table version that passed."""

from typing import Any

from pipeline.days import Days, update_days
from pipeline.errors import InputError
from pipeline.files import write_json
from pipeline.night import Night, Record
from pipeline.tables.declarations import EVENTS, ITEMS, ROW_FATES, SOURCE_FILES


def inputs(night: Night) -> Any:
    return night.config.gates.model_dump(), night.config.clicks.model_dump()


def circumstances(night: Night) -> Any:
    counts = sorted((file["source_file"], file["read"], file["rejected"]) for file in _files(night))
    catalogue = night.project.store.note(ITEMS).get("content")
    return _counted(night)[1].content(night.date), counts, catalogue


def run(night: Night) -> Record:
    from pipeline.gates.events import WAVED, check_events
    from pipeline.gates.runner import enforce

    if night.allow_quiet:
        write_json(night.folder / WAVED, {"on": str(night.project.today())})
    project, (version, days), files = night.project, _counted(night), _files(night)
    events = project.store.files(EVENTS, version).frame(project.spark)
    events = events.where(events.event_time < project.end_of(night.date))
    checks = enforce(night, "events", check_events(night, events, days, files))
    clicks = sum(days.clicks[day] for day in days.up_to(night.date))
    rows = {count: sum(file[count] for file in files) for count in ("read", *ROW_FATES)}
    return {
        "content": days.content(night.date),
        "checks": checks,
        "rows": rows,
        "events": sum(days.events[day] for day in days.up_to(night.date)),
        "clicks": clicks,
        "tables": {EVENTS.name: version},
    }


def _files(night: Night) -> list[dict[str, Any]]:
    """The source files that hold an event of the night or before it."""
    end, files = night.project.end_of(night.date), night.project.store.files(SOURCE_FILES).rows()
    return [file for file in files if file["first_time"] and file["first_time"] < end]


def _counted(night: Night) -> tuple[int, Days]:
    """The newest version of `events`, and its days."""
    project = night.project
    with project.store.lock("ingest"):
        if project.store.version(EVENTS) < 0:
            raise InputError(
                "No events have been ingested.\nRun `nightrec ingest`, or `nightrec run`."
            )
        return update_days(project), Days.of(project)
