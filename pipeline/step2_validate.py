"""Gate the events up to the night's end. Later steps read the table version that passed."""

from typing import TYPE_CHECKING, Any

from pipeline.errors import InputError
from pipeline.files import read_json, write_json
from pipeline.fingerprints import fingerprint, rows_fingerprint
from pipeline.night import Night, Record
from pipeline.tables.declarations import EVENTS, ROW_FATES, SOURCE_FILES

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

CONTENT = ("user_id", "item_id", "event_time", "rating", "event_order")


def inputs(night: Night) -> Any:
    config = night.config
    return config.gates.min_events, config.gates.max_reject_share, config.clicks.threshold


def circumstances(night: Night) -> Any:
    counts = sorted((file["source_file"], file["read"], file["rejected"]) for file in _files(night))
    return _content(night)["content"], counts


def run(night: Night) -> Record:
    from pipeline.gates.events import check_events
    from pipeline.gates.runner import enforce

    content, files = _content(night), _files(night)
    results = check_events(night, _events(night, content["version"]), files)
    enforce(night, "events", results)
    return {
        "content": content["content"],
        "checks": results,
        "rows": {count: sum(file[count] for file in files) for count in ("read", *ROW_FATES)},
        "tables": {EVENTS.name: content["version"]},
    }


def _events(night: Night, version: int) -> "DataFrame":
    events = night.project.store.files(EVENTS, version).frame(night.project.spark)
    return events.where(events.event_time < night.project.end_of(night.date))


def _files(night: Night) -> list[dict[str, Any]]:
    """The source files that hold an event of the night or before it."""
    end, files = night.project.end_of(night.date), night.project.store.files(SOURCE_FILES).rows()
    return [file for file in files if file["first_time"] and file["first_time"] < end]


def _content(night: Night) -> dict[str, Any]:
    """A digest of the night's events, worked out once for each state of the table."""
    store = night.project.store
    version = store.version(EVENTS)
    if version < 0:
        raise InputError("No events have been ingested.\nRun `nightrec ingest`, or `nightrec run`.")
    file = night.folder / "content.json"
    state = fingerprint(
        version, night.end_time, [p.name for p in store.files(EVENTS, version).paths]
    )
    with store.lock(f"{night.date}-content"):
        known = read_json(file)
        if known.get("state") != state:
            content = rows_fingerprint(_events(night, version).select(*CONTENT))
            known = {"state": state, "version": version, "content": content}
            write_json(file, known)
    return known
