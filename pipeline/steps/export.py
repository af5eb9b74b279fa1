"""Hand `live` on to the stores."""

from typing import Self

from pipeline.config import Config
from pipeline.export.followers import export_live
from pipeline.runs.context import Night
from pipeline.runs.results import Result
from pipeline.runs.step import NightStep
from pipeline.tables.declarations import LIVE


class ExportResult(Result):
    step = "export"


class Export(NightStep[ExportResult]):
    """Write `live` to every store under `serving`."""

    name, result, exports_live = "export", ExportResult, True

    @classmethod
    def instances(cls, config: Config) -> list[Self]:
        return [cls()] if config.serving else []

    @property
    def command(self) -> list[str]:
        return ["export", "live"]

    def run(self, night: Night) -> ExportResult:
        export_live(night.project)
        return ExportResult()

    def summary(self, night: Night, result: ExportResult) -> str:
        rows = night.project.tables.files(LIVE).dataset().count_rows()
        return f"{rows:,} rows of `live`, and the lists beside it, are in each store"
