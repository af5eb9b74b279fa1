"""The ledger in the table `releases`: a row for each model of each entry, only ever appended."""

import json
from datetime import UTC, date, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from pipeline.config.lists import Experiment
from pipeline.project import Project
from pipeline.releases.entries import CHAMPION_ACTIONS, Entry, Ledger, Release, Serving, Verdict
from pipeline.runs.context import Night
from pipeline.runs.results import EvaluateResult
from pipeline.tables.declarations import RELEASES

_cache: dict[tuple[Any, ...], Ledger] = {}  # the last one read, by its files


def read_ledger(project: Project) -> Ledger:
    files = project.tables.files(RELEASES)
    if (key := tuple(files.paths)) not in _cache:
        _cache.clear()
        _cache[key] = Ledger(entries_in(files.rows()))
    return _cache[key]


def append(project: Project, entries: list[Entry]) -> None:
    """Add entries in one commit. Call under the production lock."""
    if entries:
        project.tables.append(RELEASES, rows_of(read_ledger(project), entries, datetime.now(UTC)))


def live_date(project: Project) -> date | None:
    """The night whose lists are served."""
    return read_ledger(project).live_date


def is_live(night: Night) -> bool:
    """Whether a run may touch production. Ask again under the production lock."""
    return not night.is_backfill and night.date >= (live_date(night.project) or date.min)


def challenger_of(night: Night) -> Release:
    return Release(night.date, night.result(EvaluateResult).versions)


def entries_in(rows: list[dict[str, Any]]) -> tuple[Entry, ...]:
    entries = []
    for _, group in groupby(sorted(rows, key=itemgetter("entry", "model")), itemgetter("entry")):
        first, *_ = own = list(group)
        release = Release(first["date"], {row["model"]: row["model_version"] for row in own})
        details = json.loads(first["details"] or "{}")
        verdict = Verdict(**details) if "outcome" in details else None
        if "experiment" in details:
            details["experiment"] = Experiment(**details["experiment"])
        serving = first["night"] and Serving(first["night"], release, **details)
        entries.append(Entry(first["action"], release, verdict, serving))
    return tuple(entries)


def rows_of(before: Ledger, entries: list[Entry], now: datetime | None) -> pa.Table:
    rows, changes = [], len(before.changes)
    for number, (action, release, verdict, serving) in enumerate(entries, len(before.entries) + 1):
        changes += action in CHAMPION_ACTIONS
        details = verdict._asdict() if verdict else {}
        if serving:
            details = {name: getattr(serving, name) for name in ("model", "content", "policy")}
            if serving.experiment:
                details["experiment"] = serving.experiment.model_dump(mode="json")
        shared = {
            "release": changes if action in CHAMPION_ACTIONS else 0,
            "action": action,
            "date": release.date,
            "entry": number,
            "recorded_at": now,
            "night": serving and serving.date,
            "details": json.dumps(details),
        }
        rows += [shared | {"model": m, "model_version": v} for m, v in release.versions.items()]
    return pa.Table.from_pylist(rows, RELEASES.schema)
