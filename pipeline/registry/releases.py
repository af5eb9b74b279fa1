"""Releases: one commit names all of a night's champions, and MLflow's aliases follow it."""

from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from pipeline.tables.declarations import RELEASES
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


def add_release(store: Store, release: Release) -> None:
    """Call under the `production` lock."""
    rows = [
        {"release": number, "date": each.date, "model": model, "model_version": version}
        for number, each in enumerate([*releases(store), release], start=1)
        for model, version in each.versions.items()
    ]
    store.write(RELEASES, pa.Table.from_pylist(rows, RELEASES.schema))
