"""Write the night's report, and attach it to the served model's MLflow run."""

from typing import Any

from pipeline.report import Reported, report_key, write_report
from pipeline.runs.context import FULL, Night
from pipeline.runs.results import Evaluated, Published, Validated
from pipeline.runs.step import NightStep


class Report(NightStep[Reported]):
    """Write the night's HTML report."""

    name, result = "report", Reported

    def inputs(self, night: Night) -> Any:
        return night.result(Published), night.find(Validated)

    def run(self, night: Night) -> Reported:
        from pipeline.releases.registry import Registry

        write_report(night)
        published, key = night.result(Published), report_key(night)
        evaluated = night.find(Evaluated) if night.mode == FULL else None
        versions = published.versions | (evaluated.versions if evaluated else {})
        page = night.project.storage.path(key)
        Registry(night.project).attach_report(published.model, versions[published.model], page)
        return Reported(files=[key])
