"""The files that `forget` took out. They are listed outside the tables, to outlast a rebuild."""

import logging

from pipeline.errors import DamageError
from pipeline.ingestion.entries import Entries, Entry, Stamp, named
from pipeline.project import Project

log = logging.getLogger(__name__)

FORGOTTEN = "forgotten.json"


def forgotten_files(project: Project) -> list[Entry]:
    """Each file's `source_file`, `load` and `stamp`, oldest first."""
    found = project.storage.read_json(FORGOTTEN)
    if not found and project.storage.find(FORGOTTEN):
        advice = "Restore it from a backup, or delete it and `nightrec forget` its files again."
        raise DamageError(project.storage.path(FORGOTTEN), advice)
    return found.get("files", [])


def without_forgotten(
    stamps: dict[str, Stamp], forgotten: list[Entry], known: Entries
) -> dict[str, Stamp]:
    """Leave out the forgotten files that have not changed, also under a new name."""
    if not forgotten:
        return stamps
    # A copy of a forgotten file that is loaded itself stays loaded.
    loaded = {Stamp.of(entry).content for entry in known.values()}
    skipped = [
        name
        for entry, old in zip(forgotten, map(Stamp.of, forgotten), strict=True)
        for name, stamp in stamps.items()
        if stamp.has_content_of(old)
        and (name == entry["source_file"] or not (name in known or stamp.content in loaded))
    ]
    if skipped:
        log.info("ingest: skipping %s, as listed in %s", named(skipped), FORGOTTEN)
    return {name: stamp for name, stamp in stamps.items() if name not in skipped}
