"""What is live. Reads the tables only, so it answers when Airflow, Spark and MLflow are down."""

from datetime import date
from itertools import groupby
from typing import Any

from pipeline.project import Project
from pipeline.releases.ledger import read_ledger
from pipeline.runs.context import Night
from pipeline.runs.results import Published, Sequenced
from pipeline.sources.days import Days
from pipeline.tables.declarations import LIVE, RECOMMENDATIONS


def state_of(project: Project) -> dict[str, Any]:
    tables, live_date = project.tables, project.live_date()
    age = None if live_date is None else (project.today() - live_date).days
    limit = project.config.status.max_age_days
    ledger = read_ledger(project)
    return {
        "name": project.config.name,
        "live_date": live_date and str(live_date),
        "live_rows": tables.files(LIVE).dataset().count_rows(),
        "age_days": age,
        "too_old": limit is not None and (age is None or age > limit),
        "champions": ledger.champion.versions if ledger.champion else {},
        "pinned": ledger.pinned,
        "nights": sorted(tables.files(RECOMMENDATIONS).by_partition()),
        "stale_nights": list(map(str, _stale_nights(project))),
    }


def _stale_nights(project: Project) -> list[date]:
    """The nights whose lists, or else sequences, were made from other events than today's."""
    days, stale = Days.of(project), []
    for day in project.recorded_days():
        results = Night(project, day).find(Published), Night(project, day).find(Sequenced)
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
    lines = {
        "live": live,
        "champions": f"{champions or 'none'}{pin}",
        "nights": _spans(state["nights"]),
        "stale": _spans(state["stale_nights"]),
    }
    return "\n".join(f"{label:11}{text}" for label, text in lines.items())


def _spans(days: list[str]) -> str:
    runs = groupby(enumerate(days), lambda each: date.fromisoformat(each[1]).toordinal() - each[0])
    ends = ([day for _, day in run] for _, run in runs)
    return ", ".join(" to ".join(dict.fromkeys((each[0], each[-1]))) for each in ends) or "none"
