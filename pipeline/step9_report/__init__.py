"""Write the night's summary as one HTML file that needs no network."""

from pathlib import Path
from typing import Any

from pipeline.files import replacing
from pipeline.night import Night, Record
from pipeline.step9_report.sample import sample_users

SAMPLE_USERS = 3


def report_path(night: Night) -> Path:
    return night.config.home_path / "reports" / f"{night.date}.html"


def inputs(night: Night) -> Any:
    return night.done("publish"), night.done("validate")


def run(night: Night) -> Record:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("report.html").render(
        name=night.config.name,
        date=night.date,
        served=night.config.publish.serve,
        validate=night.done("validate"),
        notes=night.done("train", night.config.publish.serve)["notes"],
        models=night.done("evaluate")["models"],
        publish=night.done("publish"),
        users=sample_users(night, SAMPLE_USERS),
    )
    with replacing(report_path(night)) as partial:
        partial.write_text(page, encoding="utf-8")
    return {"files": [str(report_path(night).relative_to(night.config.home_path))]}
