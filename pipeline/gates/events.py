"""The input gate: are the events up to the night's end fit to learn from?"""

from dataclasses import replace
from datetime import timedelta
from functools import reduce
from typing import Any

from great_expectations.expectations import (
    ExpectTableColumnsToMatchSet,
    ExpectTableRowCountToEqual,
)
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline.config.sources import Events
from pipeline.gates.outliers import SourceDays
from pipeline.gates.runner import Check, Figure, Result, check_figures, own_checks, run_checks
from pipeline.histories.days import Days
from pipeline.ingestion.entries import last_time, reject_share
from pipeline.releases.ledger import read_ledger
from pipeline.runs.context import Night
from pipeline.tables.declarations import EVENTS, ITEMS, SOURCE_FILES

REQUIRED = ("user_id", "item_id", "event_time")
# Below these counts a day's figure is mostly chance.
MIN_USUAL_EVENTS, MIN_EVENTS_FOR_A_RATE = 20, 50
WEEK = 7
NOTABLE_OUTLIER_SHARE = 0.1
ALLOW_QUIET = "allow-quiet.json"  # in the night's folder, so that a rerun needs no flag
QUIET = "If the day really was quiet, run again with --allow-quiet."


def check_events(
    night: Night, events: DataFrame, days: Days, sources: list[SourceDays]
) -> list[Result]:
    """The sources' days are without outliers, so that none hides a fault or passes for one."""
    config, gates, so_far = night.config, night.config.gates, days.up_to(night.date)
    recent = events.where(F.col("event_time") >= night.project.start_of(night.date - timedelta(6)))
    figures = [
        Figure(
            "events",
            gates.actions.events,
            sum(days.events[day] for day in so_far),
            f"{_empty_files(night, None)}Check --date, events.path and events.where.",
            at_least=gates.min_events,
        ),
        Figure(
            "clicks",
            gates.actions.events,
            sum(days.clicks[day] for day in so_far) if so_far else None,
            f"Set clicks.threshold (now {config.clicks.threshold}) or clicks.types.",
            at_least=1,
        ),
        *(figure for each in sources for figure in _of_source(night, each)),
        _outliers(night, days, sources),
        _catalogue(night, recent),
        Figure(
            "events from the future",
            "warn",
            days.events_after(night.project.today()),
            "They are unused until their date. Check the source's clock and events.time_format.",
            at_most=0,
        ),
    ]
    own = list(own_checks(gates, "events"))
    return check_figures(figures) + _schema(night, events, bool(so_far)) + run_checks(events, own)


def _of_source(night: Night, own: SourceDays) -> list[Figure]:
    """Each source is checked alone, so that one that stops is noticed while the others go on."""
    source, days, files = own
    figures = _reject_shares(night, files)
    if not source.ended:
        figures += _freshness(night, own), _volume(night, days, files), _click_rate(night, days)
    if len(night.config.events) == 1:
        return figures
    return [replace(each, name=f"{each.name}, {source.name}") for each in figures]


def _schema(night: Night, events: DataFrame, any_rows: bool) -> list[Result]:
    action = night.config.gates.actions.columns
    advice = "Something other than nightrec wrote to `events`; run `nightrec ingest --force`."
    columns = ExpectTableColumnsToMatchSet(column_set=list(EVENTS.columns), exact_match=False)
    results = run_checks(events, [Check("columns", action, columns, "those declared", advice)])
    # As a filter, this is answered from the files' statistics.
    gaps = events.where(reduce(Column.__or__, map(F.isnull, REQUIRED)))
    no_gaps = Check(
        "events with no id or time", action, ExpectTableRowCountToEqual(value=0), "0", advice
    )
    return results + run_checks(gaps, [no_gaps] * any_rows)


def _reject_shares(night: Night, files: list[dict[str, Any]]) -> list[Figure]:
    """Measure rejects in all files, and in the day's alone: years of good files hide a bad one."""
    gates, figures = night.config.gates, []
    for name, group in (("all files", files), ("files of the day", _of_day(night, files))):
        worst = max(group, key=lambda file: file["rejected"])["source_file"] if group else ""
        advice = (
            f"Most are in {worst}: see `nightrec export rejects --to rejects.csv`, then mend "
            "the file or raise gates.max_reject_share."
        )
        share, limit = reject_share(group), gates.max_reject_share
        figures.append(
            Figure(f"reject share, {name}", gates.actions.rejects, share, advice, at_most=limit)
        )
    return figures


def _freshness(night: Night, own: SourceDays) -> Figure:
    """Count the days since the last event on which there usually are events."""
    source, days, files = own
    gates, so_far, missed, advice = night.config.gates, days.up_to(night.date), None, ""
    if so_far:
        silent = [so_far[-1] + timedelta(n + 1) for n in range((night.date - so_far[-1]).days)]
        usual = [days.usual_events(day, gates.weeks) for day in silent]
        missed = sum(map(bool, usual))
        if None in usual and not missed:  # whatever its habits, a shop opens once a week
            missed = len(silent) // (WEEK + 1) or None
        newest = max(files, key=last_time, default={"source_file": "no file"})
        cause = _empty_files(night, source)
        cause = cause or f"No file for {night.date} has arrived in {source.section}.path. "
        advice = f"{cause}The last event is of {so_far[-1]}, in {newest['source_file']}. {QUIET}"
        if night.config.events[1:]:
            advice += f" If the source gets no more rows, set {source.section}.ended to true."
    action = _unless_overridden(night, gates.actions.freshness)
    return Figure("days missed", action, missed, advice, at_most=gates.max_missed_days)


def _volume(night: Night, days: Days, files: list[dict[str, Any]]) -> Figure:
    gates, count = night.config.gates, days.events[night.date]
    usual = days.usual_events(night.date, gates.weeks) or 0
    names = ", ".join(sorted(file["source_file"] for file in _of_day(night, files))[:3])
    advice = (
        f"{night.date} has {count:,} events ({names}), and a {night.date:%A} usually has "
        f"{usual:,.0f}. The export may have been cut short. {QUIET}"
    )
    action = _unless_overridden(night, _unless_first(night, gates.actions.volume))
    share = count / usual if count and usual >= MIN_USUAL_EVENTS else None
    return Figure("share of the usual volume", action, share, advice, gates.min_volume_share)


def _click_rate(night: Night, days: Days) -> Figure:
    gates, drift, advice = night.config.gates, None, ""
    since = night.date - timedelta(weeks=gates.weeks)
    earlier = [day for day in days.up_to(night.date) if since <= day < night.date]
    before, tonight = sum(days.events[day] for day in earlier), days.events[night.date]
    if min(before, tonight) >= MIN_EVENTS_FOR_A_RATE:
        usual = sum(days.clicks[day] for day in earlier) / before
        rate = days.clicks[night.date] / tonight
        drift = abs(rate - usual)
        advice = (
            f"{rate:.0%} of the day's events are clicks, against {usual:.0%} lately. Check whether "
            "the ratings' scale or the event types have changed."
        )
    action = _unless_first(night, gates.actions.click_rate)
    return Figure("click rate drift", action, drift, advice, at_most=gates.max_click_rate_drift)


def _outliers(night: Night, days: Days, sources: list[SourceDays]) -> Figure:
    count = days.events[night.date]
    left_out = count - sum(each.days.events[night.date] for each in sources)
    advice = (
        f"{left_out:,} of the day's {count:,} events are a crawler's or a burst of new accounts'. "
        "They are stored, but the models and the other checks leave them out."
    )
    share = left_out / count if count else None
    return Figure("share of outliers", "warn", share, advice, at_most=NOTABLE_OUTLIER_SHARE)


def _catalogue(night: Night, recent: DataFrame) -> Figure:
    config, share, advice = night.config, None, ""
    if config.items:
        items = night.project.tables.files(ITEMS).frame(night.project.spark)
        missing = F.isnull("available").cast("int")
        share = recent.join(items, "item_id", "left").agg(F.avg(missing)).collect()[0][0]
        advice = f"That share of the week's events is on items that {config.items.label} lacks."
    action, limit = config.gates.actions.catalogue, config.gates.max_uncatalogued_share
    return Figure("items missing from the catalogue", action, share, advice, at_most=limit)


def _unless_overridden(night: Night, action: str) -> str:
    return "override" if night.project.storage.find(night.key(ALLOW_QUIET)) else action


def _unless_first(night: Night, action: str) -> str:
    """Only warn until an earlier night has gone live, as there is nothing better to serve."""
    served = (each.date for each in read_ledger(night.project).servings)
    return action if any(day < night.date for day in served) else "warn"


def _of_day(night: Night, files: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [file for file in files if last_time(file) >= night.project.start_of(night.date)]


def _empty_files(night: Night, source: Events | None) -> str:
    """Name a file with no event that is called after the night or came with the newest events."""
    files = night.project.tables.files(SOURCE_FILES).rows()
    files = [e for e in files if source in (None, night.config.source_called(e["source"]))]
    newest = max((file for file in files if file["kept"]), key=_arrival, default=None)
    spellings = str(night.date), f"{night.date:%Y%m%d}"
    for file in sorted(files, key=_arrival, reverse=True):
        name = file["source_file"]
        is_new = newest is None or _arrival(file) > _arrival(newest)
        if not file["first_time"] and (is_new or any(each in name for each in spellings)):
            if file["read"]:
                return f"{name} holds only filtered or anonymous rows. "
            return f"{name} has no rows, at most a header. "
    return ""


def _arrival(file: dict[str, Any]) -> tuple[int, str]:
    return file["load"], file["source_file"]
