"""An experiment's figures as a run in MLflow, which each later look brings up to date."""

from typing import Any

import mlflow

from pipeline.project import Project
from pipeline.releases.registry import Registry
from pipeline.report.charts import lift_over_time


def log_lift(project: Project, found: dict[str, Any]) -> None:
    registry, name = Registry(project), f"lift since {found['from']}"
    earlier = registry.client.search_runs([registry.experiment_id], f"run_name = '{name}'")
    with registry.open_run(name, earlier[0].info.run_id if earlier else None):
        mlflow.log_dict(found, "lift.json")
        for each in found["comparisons"]:
            for metric in each["over_time"]:
                figures, key = each[metric], f"{each['arm']}_against_{each['against']}.{metric}"
                mlflow.set_tag(key, figures["verdict"])
                if figures["interval"]:
                    low, high = figures["interval"]
                    ends = {key: figures["difference"], f"{key}.low": low, f"{key}.high": high}
                    mlflow.log_metrics(ends, found["days"])
        for metric, figure in lift_over_time(found).items():
            mlflow.log_figure(figure, f"lift-{metric}.png")
