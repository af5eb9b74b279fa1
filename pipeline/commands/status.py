"""What is live. Reads the tables only, so it answers when Airflow, Spark and MLflow are down."""

from typing import Any

from pipeline.project import Project
from pipeline.registry.releases import releases
from pipeline.tables.declarations import LIVE, RECOMMENDATIONS


def status(project: Project) -> dict[str, Any]:
    store, live_date = project.store, project.live_date()
    age = None if live_date is None else (project.today() - live_date).days
    limit = project.config.status.max_age_days
    history = releases(store)
    return {
        "name": project.config.name,
        "live_date": live_date and str(live_date),
        "live_rows": store.files(LIVE).dataset().count_rows(),
        "age_days": age,
        "too_old": limit is not None and (age is None or age > limit),
        "champions": history[-1].versions if history else {},
        "nights": sorted(store.files(RECOMMENDATIONS).by_partition()),
    }


def describe(state: dict[str, Any]) -> str:
    live = "nothing yet"
    if state["live_date"]:
        live = f"{state['live_date']}, {state['live_rows']:,} rows, {state['age_days']} days old"
    champions = ", ".join(f"{model} version {v}" for model, v in state["champions"].items())
    nights = state["nights"]
    span = f", {nights[0]} to {nights[-1]}" if nights else ""
    return f"live       {live}\nchampions  {champions or 'none'}\nnights     {len(nights)}{span}"
