"""Find each user's nearest users. It is slow for many, so it waits until the lists are exported."""

from typing import Any

from pipeline.runs.context import Night
from pipeline.runs.results import PublishResult, Result
from pipeline.runs.step import NightStep
from pipeline.tables.declarations import SIMILAR_USERS


class NeighboursResult(Result):
    step = "neighbours"

    recall: float | None = None  # of the search for neighbours


class Neighbours(NightStep[NeighboursResult]):
    """Find each user's nearest users, for the table similar_users."""

    name, result, spreads = "neighbours", NeighboursResult, True

    def inputs(self, night: Night) -> Any:
        published = night.result(PublishResult)
        return published.versions, published.fingerprint, published.rerun_key

    def run(self, night: Night) -> NeighboursResult:
        from pipeline.releases.registry import Registry
        from pipeline.scoring.similarity import embedding_model, write_similar_users

        project, versions = night.project, night.result(PublishResult).versions
        with project.storage.scratch() as scratch:
            folder = None
            if name := embedding_model(versions):
                folder = Registry(project).fetch(name, versions[name], scratch) / name / "served"
            recall = write_similar_users(night, folder)
        return NeighboursResult(recall=recall, tables=night.table_versions(SIMILAR_USERS))

    def summary(self, night: Night, result: NeighboursResult) -> str:
        rows = night.project.tables.files(SIMILAR_USERS).only(date=night.date).dataset()
        return f"{rows.count_rows():,} rows of {SIMILAR_USERS.name}"
