"""A backtest's figures: as data, as a page, and as a run in MLflow."""

from typing import Any

import mlflow
import numpy as np
import pandas as pd

from models.evaluation.segments import ALL
from models.registry import FALLBACK
from pipeline.experiments.backtest import OWN, Week
from pipeline.experiments.list_backtest import compared, estimate
from pipeline.project import Project
from pipeline.releases.registry import Registry
from pipeline.report import render
from pipeline.runtime.places import Place, fetched


def summarise(project: Project, weeks: list[Week]) -> dict[str, Any]:
    """What `--json` prints. `overall` pools the weeks, and counts a user once in each."""
    config, names = project.config, list(weeks[0].ndcg)
    pooled = {
        name: {s: np.concatenate([week.ndcg[name][s] for week in weeks]) for s in segments}
        for name, segments in weeks[0].ndcg.items()
    }
    served = config.publish.serve
    obvious = max({FALLBACK, OWN} & set(names), key=lambda name: (pooled[name][ALL].mean(), name))
    hits = {name: np.sum([week.hits[name] for week in weeks], axis=0) for name in names}
    return {
        "k": config.evaluation.k,
        "days": config.evaluation.days,
        "served": served,
        "weeks": [
            {
                "date": str(week.date),
                "users": week.users,
                "ndcg": {name: float(week.ndcg[name][ALL].mean()) for name in names},
                "half_width": {n: estimate(week.ndcg[n][ALL])["half_width"] for n in names},
                "lists": {n: compared(*each, config.has_values) for n, each in week.lists.items()},
            }
            for week in weeks
        ],
        "overall": {
            name: {s: estimate(each) for s, each in segments.items() if not np.isnan(each).all()}
            for name, segments in pooled.items()
        },
        "lists": {name: _pooled(weeks, name, config.has_values) for name in config.all_lists},
        "cold_start_share": {n: float(cold / max(every, 1)) for n, (cold, every) in hits.items()},
        "lead": {"over": obvious} | estimate(pooled[served][ALL] - pooled[obvious][ALL]),
    }


def _pooled(weeks: list[Week], name: str, has_value: bool) -> dict[str, Any]:
    sides = zip(*(week.lists[name] for week in weeks), strict=True)
    ours, simple = (pd.concat(each, keys=range(len(weeks))) for each in sides)
    return compared(ours, simple, has_value)


def record(project: Project, summary: dict[str, Any]) -> Place:
    """Write the page, log the run, and return the page's path."""
    weeks = summary["weeks"]
    key = f"reports/{weeks[-1]['date']}-backtest.html"
    project.storage.write(key, render("backtest.html", name=project.config.name, **summary))
    with Registry(project).open_run(f"{weeks[-1]['date']} backtest"):
        mlflow.log_params({"first": weeks[0]["date"], "weeks": len(weeks), "days": summary["days"]})
        metric = f"ndcg_at_{summary['k']}"
        for step, week in enumerate(weeks):
            by_list = {f"weekly.{name}.{metric}": each for name, each in week["ndcg"].items()}
            mlflow.log_metrics(by_list, step)
        for name, segments in summary["overall"].items():
            mlflow.log_metrics({f"{s}.{name}.{metric}": v["mean"] for s, v in segments.items()})
        for name, each in summary["lists"].items():
            found = {f"lists.{name}.{m}": each[m] for m in ("ndcg", "value") if each[m] is not None}
            mlflow.log_metrics(found)
        mlflow.log_dict(summary, "backtest.json")
        mlflow.log_dict(project.config.shareable(), "config.json")
        with project.storage.scratch() as scratch:
            mlflow.log_artifact(str(fetched(project.storage.path(key), scratch)))
    return project.storage.path(key)
