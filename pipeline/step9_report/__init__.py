"""Write the night's summary as one HTML file that needs no network, and attach it to its run."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.files import read_json, replacing
from pipeline.modes import DATA_STEPS
from pipeline.night import Night, Record

REPORT_ARTIFACT = "report"
SAMPLE_USERS = 3


def report_path(night: Night) -> Path:
    return night.config.home_path / "reports" / f"{night.date}.html"


def inputs(night: Night) -> Any:
    return night.record("publish"), night.record("validate")


def run(night: Night) -> Record:
    publish = night.record("publish")
    if not publish:
        raise InputError(
            f"The step publish has not finished for {night.date}.\n"
            f"Run `nightrec publish --date {night.date}`, or `nightrec run --date {night.date}`."
        )
    from pipeline.registry.tracking import Registry

    write_report(night)
    served, path = publish["model"], report_path(night)
    own = night.record("evaluate").get("models", {}).get(served) if night.mode == "full" else None
    version = own["version"] if own else publish["versions"][served]
    Registry(night.project).attach_report(served, version, path, REPORT_ARTIFACT)
    return {"files": [str(path.relative_to(night.config.home_path))]}


def write_report(night: Night, failure: dict[str, Any] | None = None) -> None:
    """Shows whatever the night has recorded, so a failed night has a report too."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from pipeline.step9_report import charts
    from pipeline.step9_report.outcomes import outcomes
    from pipeline.step9_report.sample import sample_users

    failed = failure["step"] if failure else None
    publish = {} if failed in DATA_STEPS else night.record("publish")
    measured = night.mode == "full" and failed in (None, "promote", "publish", "report")
    models = night.record("evaluate").get("models", {}) if measured else {}
    trained = {name: night.record("train", name) for name in models}
    gates = ["events", "lists"] if publish or failed == "publish" else ["events"]
    environment = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["number"] = "{:,}".format
    page = environment.get_template("report.html").render(
        config=night.config,
        date=night.date,
        failure=failure,
        validate=night.record("validate"),
        publish=publish,
        promote=night.record("promote") if models else {},
        checks=[
            each
            for gate in gates
            for each in read_json(night.folder / f"gate-{gate}.json").get("checks", [])
        ],
        notes=next((record["notes"] for record in trained.values() if record), []),
        starts={
            name: trained[name]["lineage"]["start"]
            for name in night.config.networks
            if trained.get(name)
        },
        models=models,
        curves=charts.training_curves(trained),
        over_nights=charts.over_nights(night) if models else [],
        trade_off=charts.trade_off(models, night.config.evaluation.k),
        outcomes=outcomes(night) if publish else [],
        users=sample_users(night, SAMPLE_USERS, with_interests=not failure) if publish else [],
    )
    with replacing(report_path(night)) as partial:
        partial.write_text(page, encoding="utf-8")
    if failure:
        night.forget("report")


def without_users(page: str, hashes: Collection[str]) -> str:
    """Each sample user stands between two comments, which escaped text cannot forge."""
    return re.sub(
        r"<!--user (\w+)-->.*?<!--/user-->",
        lambda found: "" if found[1] in hashes else found[0],
        page,
        flags=re.DOTALL,
    )
