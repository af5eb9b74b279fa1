"""Releases: one commit names all of a night's champions, and MLflow's aliases follow it."""

from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from pipeline.project import Project
from pipeline.tables.declarations import LIVE, RELEASES
from pipeline.tables.store import Store

PROMOTE, WITHDRAW, ROLLBACK, UNPIN = "promote", "withdraw", "rollback", "unpin"
_AS_THEY_ARE = ("model", "content", "rules", "lists_version", "by_rollback")


@dataclass(frozen=True)
class Release:
    date: date
    versions: dict[str, str]

    def versions_not_in(self, other: "Release | None") -> dict[str, str]:
        """Two releases of one date share the versions that did not change."""
        theirs = other.versions if other else {}
        return {model: v for model, v in self.versions.items() if theirs.get(model) != v}

    def __str__(self) -> str:
        versions = ", ".join(f"{model} {version}" for model, version in self.versions.items())
        return f"the release of {self.date} ({versions})"


class Change(NamedTuple):
    action: str
    release: Release


@dataclass(frozen=True)
class History:
    changes: list[Change]  # oldest first

    @classmethod
    def of(cls, store: Store) -> "History":
        found: dict[int, Change] = {}
        for row in sorted(store.files(RELEASES).rows(), key=lambda r: (r["release"], r["model"])):
            empty = Change(row["action"], Release(row["date"], {}))
            change = found.setdefault(row["release"], empty)
            change.release.versions[row["model"]] = row["model_version"]
        return cls(list(found.values()))

    @property
    def releases(self) -> list[Release]:
        return [change.release for change in self.changes]

    @property
    def champion(self) -> Release | None:
        return self.changes[-1].release if self.changes else None

    @property
    def pinned(self) -> bool:
        return bool(self.changes) and self.changes[-1].action == ROLLBACK

    @property
    def rejected(self) -> list[Release]:
        """Those that a rollback has left or passed over, and no later one has gone back to."""
        rejected: list[Release] = []
        order = self.releases
        for place, (action, release) in enumerate(self.changes):
            if action == ROLLBACK:
                newer = [each for each in order[:place] if order.index(each) > order.index(release)]
                rejected = [each for each in (*rejected, *newer) if each != release]
        return rejected


def make_champion(project: Project, release: Release, action: str = PROMOTE) -> None:
    """Call under the `production` lock. Calling again only sets the aliases again."""
    record_change(project.store, release, action)
    set_aliases(project)


def record_change(store: Store, release: Release, action: str) -> None:
    history = History.of(store)
    same_pin = action in (PROMOTE, WITHDRAW) or history.pinned == (action == ROLLBACK)
    if history.champion == release and same_pin:
        return
    rows = [
        {"release": number, "action": each.action, "date": each.release.date}
        | {"model": model, "model_version": version}
        for number, each in enumerate([*history.changes, Change(action, release)], start=1)
        for model, version in each.release.versions.items()
    ]
    store.write(RELEASES, pa.Table.from_pylist(rows, RELEASES.schema))


def set_aliases(project: Project) -> None:
    from pipeline.registry.tracking import Registry

    *earlier, champion = History.of(project.store).releases
    retired = {model for each in earlier for model in each.versions} - set(champion.versions)
    Registry(project).crown(champion.versions, retired)


@dataclass(frozen=True)
class Serving:
    """What one commit to `live` held."""

    date: date
    release: Release
    model: str
    content: str  # of the events that were scored
    rules: str  # a digest of the item rules
    lists_version: int  # of `recommendations`, which the rows were copied from
    by_rollback: bool = False

    def note(self) -> dict[str, Any]:
        release = {"release_date": str(self.release.date), "versions": self.release.versions}
        rest = {name: getattr(self, name) for name in _AS_THEY_ARE}
        return {"date": str(self.date)} | release | rest

    @classmethod
    def from_note(cls, note: dict[str, Any]) -> "Serving":
        release = Release(date.fromisoformat(note["release_date"]), note["versions"])
        rest = (note[name] for name in _AS_THEY_ARE)
        return cls(date.fromisoformat(note["date"]), release, *rest)

    def has_lists_of(self, other: "Serving") -> bool:
        shared = ("date", "release", "model", "content", "rules")
        return all(getattr(self, name) == getattr(other, name) for name in shared)


def servings(store: Store) -> list[Serving]:
    """Oldest first; the last is in `live` now."""
    return [Serving.from_note(note) for note in store.notes(LIVE)]


def was_rolled_back(store: Store, serving: Serving) -> bool:
    """Whether a rollback took these lists out of `live`, and no later one put them back."""
    rejected = False
    for before, after in pairwise(servings(store)):
        if after.by_rollback and not after.has_lists_of(before):
            stays_out = rejected and not serving.has_lists_of(after)
            rejected = serving.has_lists_of(before) or stays_out
    return rejected


def rollback_targets(store: Store) -> list[Serving]:
    """The last night of each release that was served before the champion, newest first."""
    history = History.of(store)
    order, rejected = history.releases, history.rejected
    if history.champion is None:
        return []
    newest = {order.index(each.release): each for each in servings(store) if each.release in order}
    earlier = (place for place in sorted(newest, reverse=True) if place < order.index(order[-1]))
    return [newest[place] for place in earlier if order[place] not in rejected]
