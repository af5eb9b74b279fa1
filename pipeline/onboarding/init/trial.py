"""Ingest a sample under the drafted config, in a scratch home, and say what became of its rows."""

from math import ceil
from pathlib import Path

import pandas as pd

from pipeline.config.loading import config_from
from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.sample import MAX_ROWS
from pipeline.project import Project
from pipeline.sources.clicks import is_click
from pipeline.sources.entries import last_time, read_entries, reject_share, total
from pipeline.sources.events import ingest_events
from pipeline.sources.snapshots import changed_snapshots
from pipeline.tables.declarations import EVENTS, ITEMS, REJECTS, ROW_STATUSES, UNDO

MANY_ANONYMOUS, MOST_REJECTS = 0.2, 0.5


def try_out(draft: Draft, file: Path, scratch: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the clicks and the items. What ingest would refuse raises here too."""
    project = Project(config_from(draft.content(), file), home=scratch / "home")
    with changed_snapshots(project, False, scratch):
        ingest_events(project, scratch, False, False, MAX_ROWS)
    entries, config = read_entries(project.tables), project.config
    stored = project.tables.files(EVENTS).dataset().to_table()
    events = stored.select(["user_id", "item_id", "event_time", "basket_id"]).to_pandas()
    clicks = events[is_click(stored, config.clicks).to_numpy()]
    undos = stored["event_type"].to_pylist().count(UNDO)
    counts = {status: total(entries, status) for status in ("read", *ROW_STATUSES)}
    ignored = ", ".join(config.clicks.types_of("ignored")[:10])
    filters = config.events.where, ignored and f"types {ignored}"
    why = {
        "filtered": f" ({'; '.join(filter(None, filters)) or 'no items'})",
        "anonymous": " (no user)",
        "duplicates": " (also in another file, or under the same id)",
    }
    parts = (f"{counts[s]:,} {s}{why.get(s, '') * bool(counts[s])}" for s in ROW_STATUSES)
    first, last = (
        f"{each.astimezone(config.zone):%Y-%m-%d %H:%M}" if len(events) else ""
        for each in events.event_time.agg(["min", "max"])
    )
    draft.found += [
        f"Under this config, {counts['read']:,} rows read = {' + '.join(parts)}",
        f"  {len(events):,} events, {events.user_id.nunique():,} users, "
        f"{events.item_id.nunique():,} items, from {first} to {last}",
        f"  {len(clicks):,} clicks, {len(events) - len(clicks) - undos:,} non-clicks"
        + f", {undos:,} returns" * bool(undos),
    ]
    rejects = project.tables.files(REJECTS).dataset().to_table().to_pandas()
    for reason, raw in rejects.groupby("reason").raw:
        draft.warnings.append(
            f"{len(raw):,} rows are rejected ({reason}), such as: {raw.min()[:120]}"
        )
    if counts["anonymous"] > MANY_ANONYMOUS * counts["read"]:
        draft.warnings.append(
            f"{counts['anonymous']:,} rows have no user, and are left out. "
            "If another column names them: --user."
        )
    if not (clicks.event_time < project.end_of(project.today())).any():
        draft.errors.append(
            "No event up to today would be a click. Check --means, --threshold, --where and --time."
        )
        return clicks, pd.DataFrame()
    files = [entry for entry in entries.values() if entry["first_time"]]
    newest = project.start_of(max(map(last_time, files)).astimezone(config.zone).date())
    share = max(
        reject_share(group) or 0 for group in (files, [f for f in files if last_time(f) >= newest])
    )
    if share > config.gates.max_reject_share:
        said = f"{share:.0%} of the rows are rejected, which stops a night"
        if share > MOST_REJECTS or "gates.max_reject_share" in draft.given:
            draft.errors += [
                *draft.warnings,
                f"{said}. Mend them, or raise gates.max_reject_share.",
            ]
        allowed = draft.set(
            "gates.max_reject_share",
            ceil(100 * share + 1) / 100,
            "lower it once the rows are mended",
        )
        draft.warnings.append(f"{said}, so gates.max_reject_share is raised to {allowed}.")
    if len(orders := {entry["date_order"] for entry in files} - {None}) == 1:
        draft.set("events.date_order", orders.pop(), "as the log's own dates show")
    return clicks, project.tables.files(ITEMS).dataset().to_table(
        ["item_id", "available"]
    ).to_pandas()
