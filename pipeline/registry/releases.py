"""Releases: one commit names all of a night's champions, and MLflow's aliases follow it."""

from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from pipeline.project import Project
from pipeline.tables.declarations import LIVE, RELEASES
from pipeline.tables.store import Store


@dataclass(frozen=True)
class Release:
    date: date
    versions: dict[str, str]


def releases(store: Store) -> list[Release]:
    """Oldest first; the last is the champion."""
    found: dict[int, Release] = {}
    for row in sorted(store.files(RELEASES).rows(), key=lambda row: (row["release"], row["model"])):
        release = found.setdefault(row["release"], Release(row["date"], {}))
        release.versions[row["model"]] = row["model_version"]
    return list(found.values())


def make_champion(project: Project, release: Release) -> None:
    """Call under the `production` lock. Calling again only sets the aliases again."""
    from pipeline.registry.tracking import Registry

    registry, earlier = Registry(project), releases(project.store)
    if earlier[-1:] != [release]:
        rows = [
            {"release": number, "date": each.date, "model": model, "model_version": version}
            for number, each in enumerate([*earlier, release], start=1)
            for model, version in each.versions.items()
        ]
        project.store.write(RELEASES, pa.Table.from_pylist(rows, RELEASES.schema))
    retired = {model for each in earlier for model in each.versions} - set(release.versions)
    registry.crown(release.versions, retired)


def live_release(store: Store) -> Release | None:
    """The release that scored the rows in `live`."""
    note = store.note(LIVE)
    return Release(date.fromisoformat(note["date"]), note["versions"]) if note else None
