"""What is live and what is wrong. It needs only `home`, so it answers when all else is down."""

from collections.abc import Iterator
from datetime import date
from itertools import groupby
from typing import Any

from pipeline.errors import DamageError
from pipeline.export.followers import CHANGED, behind, store_troubles
from pipeline.histories.days import Days
from pipeline.project import Project
from pipeline.releases import decisions
from pipeline.releases.ledger import read_ledger
from pipeline.runs import failures
from pipeline.runs.context import Night
from pipeline.runs.results import PublishResult, SequencesResult
from pipeline.tables.declarations import LIVE, RECOMMENDATIONS


def state_of(project: Project) -> dict[str, Any]:
    tables, ledger = project.tables, read_ledger(project)
    live_date, damage = ledger.live_date, []
    try:
        rows = tables.files(LIVE).dataset().count_rows()
    except DamageError as error:
        rows, damage = 0, [str(error)]
    stores = [] if damage else store_troubles(project)
    changed = [each["store"] for each in stores if each["state"] == CHANGED]
    refusals = decisions.refusals_in_a_row(ledger)
    age = None if live_date is None else (project.today() - live_date).days
    limit = project.config.status.max_age_days
    return {
        "name": project.config.name,
        "live_date": live_date and str(live_date),
        "live_rows": rows,
        "age_days": age,
        "too_old": limit is not None and (age is None or age > limit),
        "champions": ledger.champion.versions if ledger.champion else {},
        "pinned": ledger.pinned,
        "nights": sorted(tables.files(RECOMMENDATIONS).by_partition()),
        "stale_nights": list(map(str, _stale_nights(project))),
        "failures": failures.standing(project),
        "behind": [] if damage else behind(project) + changed,
        "stores": stores,
        "refused": [{"date": str(day), "reason": why} for day, why in refusals.items()],
        "damage": damage,
    }


def _stale_nights(project: Project) -> list[date]:
    """The nights whose lists, or else sequences, were made from other events than today's."""
    days, stale = Days.of(project), []
    for day in project.recorded_days():
        results = Night(project, day).find(PublishResult), Night(project, day).find(SequencesResult)
        built = next((each for each in results if each and each.fingerprint), None)
        if built and built.content != days.content(day):
            stale.append(day)
    return stale


def describe(state: dict[str, Any]) -> str:
    live = "nothing yet"
    if state["live_date"]:
        live = f"{state['live_date']}, {state['live_rows']:,} rows, {state['age_days']} days old"
    champions = ", ".join(f"{model} version {v}" for model, v in state["champions"].items())
    pin = " (pinned, until `nightrec promote --unpin`)" * state["pinned"]
    lines = [
        ("live", live),
        ("champions", f"{champions or 'none'}{pin}"),
        ("nights", _spans(state["nights"])),
        ("stale", _spans(state["stale_nights"])),
        *_troubles(state),
    ]
    return "\n".join(f"{label:11}{' '.join(text.splitlines())}" for label, text in lines)


def _troubles(state: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for each in state["failures"]:
        yield "failed", f"{each['date'] or each['at']} in {each['step']}: {each['message']}"
    stores = {each["store"]: each for each in state["stores"]}
    for name, each in stores.items():
        yield each["state"], f"{name} {each['message']}"
    for follower in (each for each in state["behind"] if each not in stores):
        step = "export live" if follower.startswith("serving") else "ingest"
        yield "behind", f"{follower} lacks the night of {state['live_date']}; run `nightrec {step}`"
    if refused := state["refused"]:
        nights = _spans([each["date"] for each in refused])
        yield "refused", f"{nights} in promote, {len(refused)} in a row: {refused[-1]['reason']}"
    yield from (("damaged", each) for each in state["damage"])


def _spans(days: list[str]) -> str:
    runs = groupby(enumerate(days), lambda each: date.fromisoformat(each[1]).toordinal() - each[0])
    ends = ([day for _, day in run] for _, run in runs)
    return ", ".join(" to ".join(dict.fromkeys((each[0], each[-1]))) for each in ends) or "none"
