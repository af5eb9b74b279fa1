"""Ingest a sample under the drafted config, in a scratch home, and say what became of its rows."""

from pathlib import Path

import pandas as pd

from pipeline.config import Config
from pipeline.config.loading import config_from
from pipeline.config.sources import Events
from pipeline.histories.clicks import is_click
from pipeline.ingestion.entries import Entries, last_time, read_entries, reject_share, total
from pipeline.ingestion.events import ingest_events
from pipeline.ingestion.labels import update_labels
from pipeline.ingestion.snapshots import changed_snapshots
from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.sample import MAX_ROWS
from pipeline.project import Project
from pipeline.tables.declarations import EVENTS, ITEMS, LOGINS, REJECTS, ROW_STATUSES, UNDO

MANY_ANONYMOUS, MOST_REJECTS = 0.2, 0.5
TRIED = ["user_id", "item_id", "event_time", "basket_id", "source", "visitor_id"]


def try_out(draft: Draft, file: Path, scratch: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the clicks and the items. What ingest would refuse raises here too."""
    project = Project(config_from(draft.content(), file), home=scratch / "home")
    with changed_snapshots(project, False, scratch):
        ingest_events(project, scratch, False, False, MAX_ROWS)
    update_labels(project)
    entries, config, tables = read_entries(project.tables), project.config, project.tables
    stored = tables.files(EVENTS).dataset().to_table([*TRIED, "rating", "event_type"])
    events = stored.select(TRIED).to_pandas()
    clicks = events[is_click(stored, config.clicks).to_numpy()]
    undos = stored["event_type"].to_pylist().count(UNDO)
    by_source = [
        (source, {name: each for name, each in entries.items() if each["source"] == source.name})
        for source in config.events
    ]
    draft.found += [_counts(project, source, own) for source, own in by_source]
    first, last = (
        f"{each.astimezone(config.zone):%Y-%m-%d %H:%M}" if len(events) else ""
        for each in events.event_time.agg(["min", "max"])
    )
    draft.found += [
        f"  {len(events):,} events, {events.user_id.nunique():,} users, "
        f"{events.item_id.nunique():,} items, from {first} to {last}",
        f"  {len(clicks):,} clicks, {len(events) - len(clicks) - undos:,} non-clicks"
        + f", {undos:,} returns" * bool(undos),
    ]
    if visitors := len(tables.files(LOGINS).dataset().to_table(["visitor_id"])[0].unique()):
        draft.found.append(f"  {visitors:,} visitors log in, and their events go to their users")
    _doubt_visitors(draft, config, events)
    rejects = tables.files(REJECTS).dataset().to_table().to_pandas()
    for reason, raw in rejects.groupby("reason").raw:
        draft.warnings.append(
            f"{len(raw):,} rows are rejected ({reason}), such as: {raw.min()[:120]}"
        )
    if not (clicks.event_time < project.end_of(project.today())).any():
        draft.errors.append(
            "No event up to today would be a click. Check --means, --threshold, --where and --time."
        )
        return clicks, pd.DataFrame()
    for source, own in by_source:
        _judge(draft, project, source, own, entries)
    items = tables.files(ITEMS).dataset().to_table(["item_id", "title", "available"])
    return clicks, items.to_pandas()


def _doubt_visitors(draft: Draft, config: Config, events: pd.DataFrame) -> None:
    """Histories leave out a visitor who has a user's id, which is wrong if the two are one."""
    is_anonymous = events.user_id == events.visitor_id
    twins = events[is_anonymous & events.user_id.isin(events.user_id[~is_anonymous])]
    for name, ids in twins.groupby("source").user_id:
        source = config.source_called(str(name))
        flag = draft.quoted(f"{source.section}.columns.user={source.columns.visitor}")
        draft.warnings.append(
            f"{ids.nunique():,} visitors have the id of a user, such as {ids.min()}, and their "
            f"{len(ids):,} events are left out. If they are those users: --set {flag}"
        )


def _counts(project: Project, source: Events, entries: Entries) -> str:
    counts = {status: total(entries, status) for status in ("read", *ROW_STATUSES)}
    ignored = ", ".join(project.config.clicks.types_of("ignored")[:10])
    filters = source.where, ignored and f"types {ignored}" * (source.columns.type is not None)
    why = {
        "filtered": f" ({'; '.join(filter(None, filters)) or 'no items'})",
        "anonymous": " (no user)",
        "duplicates": " (also in another file, or under the same id)",
    }
    parts = (f"{counts[s]:,} {s}{why.get(s, '') * bool(counts[s])}" for s in ROW_STATUSES)
    of_source = f" of {source.name}" * (len(project.config.events) > 1)
    return f"Under this config, {counts['read']:,} rows{of_source} read = {' + '.join(parts)}"


def _judge(draft: Draft, project: Project, source: Events, own: Entries, every: Entries) -> None:
    """Say what a night's gate would make of one source. No gate is loosened for it."""
    config, said = project.config, f"{source.name}: " * (len(project.config.events) > 1)
    if (anonymous := total(own, "anonymous")) > MANY_ANONYMOUS * total(own, "read"):
        draft.warnings.append(
            f"{said}{anonymous:,} rows have no user, and are left out. "
            "If another column names them: --user."
        )
    if not (files := [entry for entry in own.values() if entry["first_time"]]):
        draft.warnings.append(f"{said}none of its rows is an event.")
        return
    last, newest = (
        max(last_time(e) for e in each.values() if e["first_time"]).astimezone(config.zone).date()
        for each in (own, every)
    )
    if last < newest and not source.ended and total(own, "read") < MAX_ROWS:
        draft.warnings.append(
            f"{said}its events end on {last}, before the others', which may stop a night. "
            f"If it gets no more: --set '{source.section}.ended=true'."
        )
    latest = [each for each in files if last_time(each) >= project.start_of(last)]
    share = max(reject_share(group) or 0 for group in (files, latest))
    if share > config.gates.max_reject_share:
        advice = (
            f"{said}{share:.0%} of the rows are rejected, which stops a night. Mend them, leave "
            "them out with --where, or raise gates.max_reject_share."
        )
        if share > MOST_REJECTS:
            draft.errors += [*draft.warnings, advice]
        draft.warnings.append(advice)
    if len(orders := {entry["date_order"] for entry in files} - {None}) == 1:
        draft.set(f"{source.section}.date_order", orders.pop(), "as the log's own dates show")
