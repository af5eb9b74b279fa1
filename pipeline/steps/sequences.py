"""Build each user's history up to the night's end."""

from datetime import UTC
from functools import partial

import pyarrow.compute as pc

from pipeline.runs.context import Night
from pipeline.runs.results import ClicksResult, SequencesResult, ValidateResult
from pipeline.runs.step import NightStep
from pipeline.sources.sequences import NEEDED, to_sequences
from pipeline.tables.batches import regroup
from pipeline.tables.declarations import CLICKS, SEQUENCES
from pipeline.tables.equality import row_hashes


class Sequences(NightStep[SequencesResult]):
    """Put each user's events in order."""

    name, result, spark = "sequences", SequencesResult, True

    def run(self, night: Night) -> SequencesResult:
        project = night.project
        files = project.tables.files(CLICKS, night.result(ClicksResult).tables[CLICKS.name])
        so_far = pc.field("event_time") < project.end_of(night.date).astimezone(UTC)
        clicks = files.batches(project.spark, NEEDED, so_far)
        by_user = regroup(clicks, partial(row_hashes, columns=["user_id"]))
        sequences = by_user.map(partial(to_sequences, day=night.date))
        version = project.tables.write(SEQUENCES, sequences, [night.date])
        return SequencesResult(
            content=night.result(ValidateResult).content, tables={SEQUENCES.name: version}
        )
