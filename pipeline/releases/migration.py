"""From format 1, where `releases` held only changes of champion and `live`'s commits the rest."""

from datetime import date
from typing import Any

from pipeline.errors import DamageError
from pipeline.releases.entries import RESTORE, SERVE, Entry, Ledger, Release, Serving
from pipeline.releases.served import keep_lists
from pipeline.tables.declarations import FROM_BACKUP, LIVE, RECOMMENDATIONS
from pipeline.tables.delta import Tables
from pipeline.tables.files import Files


def entries_from_notes(tables: Tables, changes: Ledger) -> tuple[Entry, ...]:
    """An entry for each commit to `live`, and for a rollback that was killed before its commit."""
    try:
        notes = tables.notes(LIVE)
    except DamageError as error:  # in format 1, nothing else says what has been live
        raise DamageError(error.args[0], FROM_BACKUP) from None
    found = [(RESTORE if note["by_rollback"] else SERVE, _serving(note)) for note in notes]
    if changes.pinned and found and found[-1][1].release != changes.champion:
        found += [(RESTORE, each) for _, each in found if each.release == changes.champion][-1:]
    return tuple(Entry(action, serving.release, serving=serving) for action, serving in found)


def migrate_lists(tables: Tables) -> None:
    """Copy the lists that were live to `served`, from wherever they are left."""
    for serving, note in {_serving(note): note for note in tables.notes(LIVE)}.items():
        # A backfill may have rebuilt the night; the first rows then lie in an older version.
        first = tables.files(RECOMMENDATIONS, note["lists_version"])
        for source in (first, tables.files(LIVE), tables.files(RECOMMENDATIONS)):
            files = source.only(date=serving.date, model=serving.model)
            if not files.damaged() and _made_by(files) == serving.release.versions[serving.model]:
                keep_lists(tables, serving, files)
                break


def _made_by(lists: Files) -> str | None:
    return next(iter(lists.dataset().head(1)["model_version"].to_pylist()), None)


def _serving(note: dict[str, Any]) -> Serving:
    release = Release(date.fromisoformat(note["release_date"]), note["versions"])
    day = date.fromisoformat(note["date"])
    return Serving(day, release, note["model"], note["content"], note["rules"])
