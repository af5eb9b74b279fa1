"""Build each user's history up to the night's end."""

from typing import Any

from pipeline.histories.sequences import sequences_of
from pipeline.runs.context import Night
from pipeline.runs.results import ClicksResult, SequencesResult, ValidateResult
from pipeline.runs.step import NightStep
from pipeline.tables.declarations import SEQUENCES


class Sequences(NightStep[SequencesResult]):
    """Put each user's events in order."""

    name, result, spark, version = "sequences", SequencesResult, True, 3

    def inputs(self, night: Night) -> Any:
        config = night.config
        return config.retention.visitor_days, [each.name for each in config.events[1:]]

    def run(self, night: Night) -> SequencesResult:
        project, passed = night.project, night.result(ValidateResult)
        versions = passed.tables | night.result(ClicksResult).tables
        sequences = sequences_of(project, versions, night.date)
        version = project.tables.write(SEQUENCES, sequences, [night.date])
        return SequencesResult(content=passed.content, tables={SEQUENCES.name: version})

    def summary(self, night: Night, result: SequencesResult) -> str:
        users = night.project.tables.files(SEQUENCES).only(date=night.date).dataset().count_rows()
        return f"the histories of {users:,} users"
