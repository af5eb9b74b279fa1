"""The ledger and the live tables.

In format 1, `releases` held only the changes of champion, and `live`'s commits held the rest.
Before format 3, readers took the default list and the related items from the tables of nights.
"""

from contextlib import suppress
from datetime import date
from typing import Any

from pipeline.errors import DamageError
from pipeline.project import Project
from pipeline.releases.entries import RESTORE, SERVE, Entry, Ledger, Release, Serving
from pipeline.releases.ledger import entries_in, read_ledger, rows_of
from pipeline.releases.served import keep_lists
from pipeline.tables.declarations import (
    FROM_BACKUP,
    LIVE,
    LIVE_CATEGORY_LISTS,
    LIVE_COPIES,
    RECOMMENDATIONS,
    RELEASES,
    TABLES,
)
from pipeline.tables.delta import Tables
from pipeline.tables.files import Copy, Files


def migrate(project: Project) -> bool:
    tables = project.tables
    rows = tables.files(RELEASES).rows()
    if rows and rows[0]["entry"] is None:
        changes = Ledger(entries_in([row | {"entry": row["release"]} for row in rows]))
        entries = [*changes.entries, *_servings(tables, changes)]
        _keep_served_lists(tables)
        tables.write(RELEASES, rows_of(Ledger(), entries, None))
    with suppress(DamageError):  # the next command that writes rebuilds the live tables
        _complete_live_tables(tables, read_ledger(project))
    return True


def _servings(tables: Tables, changes: Ledger) -> list[Entry]:
    """An entry for each commit to `live`, and for a rollback that was killed before its commit."""
    try:
        notes = tables.notes(LIVE)
    except DamageError as error:  # nothing else says what has been live
        raise DamageError(error.args[0], FROM_BACKUP) from None
    found = [(RESTORE if note["by_rollback"] else SERVE, _serving(note)) for note in notes]
    if changes.pinned and found and found[-1][1].release != changes.champion:
        found += [(RESTORE, each) for _, each in found if each.release == changes.champion][-1:]
    return [Entry(action, serving.release, serving=serving) for action, serving in found]


def _keep_served_lists(tables: Tables) -> None:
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


def _complete_live_tables(tables: Tables, ledger: Ledger) -> None:
    """Record how far `live` has followed the ledger, and copy its night to the live tables."""
    if not (note := tables.note(LIVE)):
        return
    if "servings" not in note:
        note = {"servings": len(tables.notes(LIVE))}
        tables.commit(Files(LIVE, tables.path(LIVE), []), note=note, mode="append")
    followed = {"servings": note["servings"]}
    for serving in ledger.servings[: note["servings"]][-1:]:
        for name, copy in LIVE_COPIES.items():
            if not tables.note(copy) and copy is not LIVE_CATEGORY_LISTS:
                night = tables.files(TABLES[name]).only(date=serving.date)
                tables.write(copy, [Copy(night)], note=followed)
