"""The input gate. Later steps read the version of `events` that passed."""

from typing import Any

from pipeline.errors import InputError
from pipeline.histories.days import Days, update_days
from pipeline.ingestion.meaning import MEANING, stored_meaning
from pipeline.runs.context import Night
from pipeline.runs.results import ValidateResult, checks_in_words
from pipeline.runs.step import NightStep
from pipeline.tables.declarations import EVENTS, ITEMS, LOGINS, ROW_STATUSES, SOURCE_FILES


class Validate(NightStep[ValidateResult]):
    """Gate the events up to the date."""

    name, result, spark, version = "validate", ValidateResult, True, 2

    def inputs(self, night: Night) -> Any:
        config = night.config
        return config.gates, config.clicks, *(each.name for each in config.events if each.ended)

    def rerun_key(self, night: Night) -> Any:
        counts = sorted((f["source_file"], f["read"], f["rejected"]) for f in _source_files(night))
        catalogue = night.project.tables.note(ITEMS).get("content")
        content = _newest_days(night)[1].content(night.date)
        return content, counts, catalogue, stored_meaning(night.project)

    def run(self, night: Night) -> ValidateResult:
        from pipeline.gates.events import ALLOW_QUIET, check_events
        from pipeline.gates.outliers import SourceDays, without_outliers
        from pipeline.gates.runner import enforce

        project = night.project
        with project.locks.hold("ingest"):
            (version, days), files = _newest_days(night), _source_files(night)
            logins = project.tables.version(LOGINS)
            by_source = [SourceDays.of(project, each, files) for each in project.config.events]
            project.storage.write_json(night.key(MEANING), {"events": stored_meaning(project)})
        if night.allow_quiet:
            project.storage.write_json(night.key(ALLOW_QUIET), {"on": str(project.today())})
        stored = project.tables.files(EVENTS, version)
        events, by_source = stored.frame(project.spark), without_outliers(night, stored, by_source)
        events = events.where(events.event_time < project.end_of(night.date))
        return ValidateResult(
            checks=enforce(night, "events", check_events(night, events, days, by_source)),
            content=days.content(night.date),
            rows=_counts(files),
            sources={each.source.name: _counts(each.files) for each in by_source if by_source[1:]},
            events=sum(days.events[day] for day in days.up_to(night.date)),
            clicks=sum(days.clicks[day] for day in days.up_to(night.date)),
            tables={EVENTS.name: version} | ({LOGINS.name: logins} if logins >= 0 else {}),
        )

    def summary(self, night: Night, result: ValidateResult) -> str:
        return f"{result.events:,} events up to this night; {checks_in_words(result.checks)}"


def _counts(files: list[dict[str, Any]]) -> dict[str, int]:
    return {count: sum(file[count] for file in files) for count in ("read", *ROW_STATUSES)}


def _source_files(night: Night) -> list[dict[str, Any]]:
    """The source files that hold an event of the night or before it."""
    end, files = night.project.end_of(night.date), night.project.tables.files(SOURCE_FILES).rows()
    return [file for file in files if file["first_time"] and file["first_time"] < end]


def _newest_days(night: Night) -> tuple[int, Days]:
    """The newest version of `events`, and its days."""
    project = night.project
    with project.locks.hold("ingest"):
        if project.tables.version(EVENTS) < 0:
            raise InputError(
                "No events have been ingested.\nRun `nightrec ingest`, or `nightrec run`."
            )
        return update_days(project), Days.of(project)
