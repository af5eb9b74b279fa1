"""What a version's MLflow run shows.

MLflow's comparison of versions lists every param and metric of their runs. So these hold only what
a choice between versions needs, and how the training went is in a nested run.
"""

import time
from collections.abc import Collection
from datetime import date, datetime
from typing import Any

import mlflow
from mlflow.entities import Metric

from models.registry import config_class, dependencies
from pipeline.histories.days import Days
from pipeline.releases.comparison import METRICS
from pipeline.releases.registry import Registry
from pipeline.runs.context import Night
from pipeline.runs.results import ClicksResult, SequencesResult, TrainResult, ValidateResult

ABOUT = {
    "blend": "A ranker on trends, related items, attributes, repeats and the networks' scores.",
    "ssept": "SSE-PT, a transformer that learns what a user wants next.",
    "purs": "PURS, a network that learns what would pleasantly surprise a user.",
    "popular": "The items that most users clicked lately. It stands in where a model has no list.",
}
BASELINE = "A published baseline, to compare with."


def log_training(night: Night, model: str, registry: Registry, identity: str) -> None:
    """Log to the open run."""
    config, trained = night.config, night.result(TrainResult, model)
    params = {
        "data": f"{min(Days.of(night.project).events, default=night.date)} to {night.date}",
        "data.clicks": f"{night.result(ValidateResult).clicks:,}",
        "data.test": _window(night, trained.stages["holdout"]["cutoff"]) or config.evaluation.split,
        "seed": config.seed,
        "start": trained.lineage.get("start", "cold"),
    }
    for each in dependencies(model, config.model_settings[model], config.model_settings):
        prefix, settings = f"{each}." * (each != model), night.result(TrainResult, each).settings
        params |= {prefix + key: settings[key] for key in settings.keys() & _keys(each)}
    mlflow.log_params(params)
    mlflow.log_dict(config.shareable(), "config.json")
    window = _window(night, trained.stages["holdout"]["cutoff"])
    tested = f"the clicks from {window}" if window else f"the split `{config.evaluation.split}`"
    notes = f"**Test window:** {tested}, which the measured stage had not seen.", *trained.notes
    mlflow.set_tag("mlflow.note.content", "\n\n".join(notes))
    name = f"{night.date} {model} training"
    with registry.past_run(name, trained.seconds, {"identity": identity}) as run_id:
        mlflow.log_params({k: v for k, v in trained.settings.items() if k not in _keys(model)})
        _log_course(night, trained, registry, run_id)


def describe_models(registry: Registry) -> None:
    """Say on each registered model's page what it is, and which one is served."""
    config = registry.config
    served = registry.name_of(config.publish.serve)
    for model in config.model_settings:
        about = ABOUT.get(model, "Your own model." if model in config.own_models else BASELINE)
        role = "SERVED: its champion makes the live lists." if model == config.publish.serve else ""
        text = f"{role or f'Not served: {served} is.'} {about}"
        for each in registry.client.search_registered_models(f"name = '{registry.name_of(model)}'"):
            is_ours = not each.description or each.description.startswith(
                ("SERVED:", "Not served:")
            )
            if is_ours and each.description != text:
                registry.client.update_registered_model(each.name, text)


def _keys(model: str) -> Collection[str]:
    """Of its settings. The rest of what it records, such as the blend's weights, was learned."""
    return config_class(model).model_fields.keys()


def _log_course(night: Night, trained: TrainResult, registry: Registry, run_id: str) -> None:
    params: dict[str, Any] = {"device": trained.device}
    params |= {f"evaluation.{key}": value for key, value in night.config.evaluation}
    for result in (
        night.result(ValidateResult),
        night.result(ClicksResult),
        night.result(SequencesResult),
    ):
        params |= {f"table.{name}": version for name, version in result.tables.items()}
    now, curves = int(time.time() * 1000), []
    for stage, details in trained.stages.items():
        params |= {f"{stage}.cutoff": details["cutoff"], f"{stage}.epochs": details["epochs"]}
        for epoch, values in enumerate(details["curve"], start=1):
            for key, value in values.items():
                part = stage if key in ("loss", "seconds") else "validation"
                curves.append(Metric(f"{part}_{key}", value, now, epoch))
    mlflow.log_params(params)
    registry.client.log_batch(run_id, curves)
    fitted = trained.stages["served"]
    if shares := fitted.get("importance"):
        mlflow.log_metrics({f"source_recall.{name}": v for name, v in fitted["recall"].items()})
        names = sorted(shares, key=shares.get, reverse=True)
        mlflow.log_table(
            {"feature": names, "importance": [shares[n] for n in names]}, "features.json"
        )


def log_comparison(
    night: Night, versions: dict[str, tuple[str, str]], summary: dict[str, Any]
) -> None:
    """Log each version's figures under the window's name, so that one row holds one window."""
    registry, window = Registry(night.project), _window(night, summary["since"])
    for label, (model, version) in versions.items():
        row, found = summary["rows"].get(label, {}), registry.find(model, version)
        if not (found and registry.has_run(found.run_id)):
            continue
        for name in (name for name in METRICS if name in row):
            key = f"{window}/{name}_at_{summary['k']}"
            registry.client.log_metric(str(found.run_id), key, row[name][0])


def _window(night: Night, start: str | None) -> str | None:
    if start is None:
        return None
    first: date = datetime.fromisoformat(start).astimezone(night.config.zone).date()
    return f"{first} to {night.date}"
