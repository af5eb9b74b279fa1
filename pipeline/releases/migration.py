"""From format 1, where `releases` held only changes of champion and `live`'s commits the rest."""

from datetime import date
from typing import Any

from pipeline.releases.entries import RESTORE, SERVE, Entry, Ledger, Release, Serving
from pipeline.releases.served import keep_lists
from pipeline.tables.declarations import LIVE, RECOMMENDATIONS
from pipeline.tables.delta import Tables


def entries_from_notes(tables: Tables, changes: Ledger) -> tuple[Entry, ...]:
    """An entry for each commit to `live`, and for a rollback that was killed before its commit."""
    notes = tables.notes(LIVE)
    found = [(RESTORE if note["by_rollback"] else SERVE, _serving(note)) for note in notes]
    if changes.pinned and found[-1][1].release != changes.champion:
        found += [(RESTORE, each) for _, each in found if each.release == changes.champion][-1:]
    return tuple(Entry(action, serving.release, serving=serving) for action, serving in found)


def migrate_lists(tables: Tables) -> None:
    """Copy the lists that were live from `recommendations` to `served`, where they are left."""
    for serving, note in {_serving(note): note for note in tables.notes(LIVE)}.items():
        wanted = [{"model_version": serving.release.versions[serving.model]}]
        # A backfill may have rebuilt the night; the first rows then lie in an older version.
        for version in (note["lists_version"], None):
            files = tables.files(RECOMMENDATIONS, version).only(
                date=serving.date, model=note["model"]
            )
            if (
                not files.damaged()
                and files.dataset().head(1, ["model_version"]).to_pylist() == wanted
            ):
                keep_lists(tables, serving, files)
                break


def _serving(note: dict[str, Any]) -> Serving:
    release = Release(date.fromisoformat(note["release_date"]), note["versions"])
    day = date.fromisoformat(note["date"])
    return Serving(day, release, note["model"], note["content"], note["rules"])
