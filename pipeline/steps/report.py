"""Write the night's report, and attach it to the served model's MLflow run."""

from typing import Any

from pipeline.report import ReportResult, report_key, write_report
from pipeline.runs.context import FULL, Night
from pipeline.runs.results import EvaluateResult, ExperimentResult, PublishResult, ValidateResult
from pipeline.runs.step import NightStep
from pipeline.runtime.places import fetched


class Report(NightStep[ReportResult]):
    """Write the night's HTML report."""

    name, result = "report", ReportResult

    def inputs(self, night: Night) -> Any:
        return night.result(PublishResult), night.find(ValidateResult), night.find(ExperimentResult)

    def run(self, night: Night) -> ReportResult:
        from pipeline.releases.registry import Registry
        from pipeline.releases.run_details import describe_models

        write_report(night)
        registry = Registry(night.project)
        published, key = night.result(PublishResult), report_key(night)
        evaluated = night.find(EvaluateResult) if night.mode == FULL else None
        versions = published.versions | (evaluated.versions if evaluated else {})
        with night.project.storage.scratch() as scratch:
            page = fetched(night.project.storage.path(key), scratch)
            registry.attach_report(published.model, versions[published.model], page)
        describe_models(registry)
        return ReportResult(files=[key])

    def summary(self, night: Night, result: ReportResult) -> str:
        page = night.project.storage.path(report_key(night))
        return f"{len(page.read_bytes()) // 1000:,} kB in {page}"
