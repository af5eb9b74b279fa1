"""Take source files' rows out of the tables, and keep the files out until they change."""

import os
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from pipeline.errors import InputError
from pipeline.export.followers import catch_up
from pipeline.ingestion.copies import take_out
from pipeline.ingestion.entries import EARLIER, Entry
from pipeline.ingestion.forgotten import FORGOTTEN
from pipeline.ingestion.load import Load
from pipeline.ingestion.stamps import stamp_files
from pipeline.ingestion.stored import Stored
from pipeline.maintenance.compaction import update_views
from pipeline.project import Project
from pipeline.runtime.locks import IN_USE
from pipeline.runtime.places import place_of
from pipeline.sources.discovery import find_files


def forget(project: Project, given: list[str]) -> Iterator[str]:
    """Forget files, and yield a line for each. Safe to run again."""
    locks, storage = project.locks, project.storage
    with locks.hold(IN_USE, shared=True), locks.hold("ingest"), storage.scratch() as scratch:
        catch_up(project)
        stored = Stored(project)
        if not stored.is_whole:
            raise InputError("A table lacks some of what was ingested.\nRun `nightrec ingest`.")
        names = list(dict.fromkeys(_stored_name(stored, each) for each in given))
        names += [n + EARLIER for n in names if n + EARLIER in stored.entries.keys() - names]
        new = [name for name in names if name in stored.entries and name not in stored.to_forget]
        if new:
            # Once this is written, the next `forget` or ingest finishes the work.
            records = [_record(project, stored.entries[name]) for name in new]
            storage.write_json(FORGOTTEN, {"files": stored.forgotten + records})
        if leaving := stored.to_forget + new:
            take_out(Load(stored, leaving, scratch))
            stored.save({n: e for n, e in stored.entries.items() if n not in leaving}, stored.note)
        update_views(project)
    for name in names:
        is_there = place_of(project.config, name).is_file()
        stays_out = " It is still in the source, and is skipped until its content changes."
        yield f"{name} is forgotten.{stays_out * is_there}"
    yield "The next `nightrec run` trains cold, without those events."


def _stored_name(stored: Stored, given: str) -> str:
    """Take a name as `source_files` has it, or a path from the working directory."""
    names = {*stored.entries, *(each["source_file"] for each in stored.forgotten)}
    relative = os.path.relpath(Path(given).absolute(), stored.project.config.file.parent)
    for name in (given, os.path.normpath(given), relative):
        if name in names:
            return name
    close = get_close_matches(given, names, n=1)
    hint = f' Did you mean "{close[0]}"?' if close else ""
    raise InputError(
        f"{given}: no file of that name has been ingested, so nothing was forgotten.{hint}\n"
        "`nightrec export source_files --to files.csv` lists the names."
    )


def _record(project: Project, entry: Entry) -> Entry:
    """What keeps a file out: its content now, which may have changed since it was read."""
    name, stamp = entry["source_file"], entry["stamp"]
    if place_of(config := project.config, name).is_file():
        source = config.source_called(entry["source"])
        for file in find_files(config, source.model_copy(update={"path": name}), source.section):
            if file.table:
                raise InputError(f"{name} is of a Delta table.\nDelete its rows there instead.")
            stamp = str(stamp_files(config, source, [file], {name: entry})[name])
    return {"source_file": name, "load": entry["load"], "stamp": stamp}
