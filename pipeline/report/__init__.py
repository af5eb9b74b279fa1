"""A night's summary as one HTML file that needs no network."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Any

from pipeline.project import Project
from pipeline.releases.ledger import is_live, read_ledger
from pipeline.report import backtest_table, lift_table
from pipeline.report.changes import changes
from pipeline.report.outcomes import outcomes
from pipeline.report.sample import sample_users
from pipeline.runs.context import FULL, Night
from pipeline.runs.results import (
    EvaluateResult,
    ExperimentResult,
    PromoteResult,
    PublishResult,
    Result,
    TrainResult,
    ValidateResult,
)

SAMPLE_USERS = 3
# After a failure in one of these, the records of later steps are an earlier run's.
BEFORE_EVENTS = ("wait", "ingest", "date")
BEFORE_LISTS = (*BEFORE_EVENTS, "validate", "clicks", "sequences")
BEFORE_METRICS = (*BEFORE_LISTS, "counts", "train", "evaluate")
VERDICT = b'<section id="verdict"'


class ReportResult(Result):
    step = "report"


def report_key(night: Night) -> str:
    return f"reports/{night.date}.html"


def render(template: str, **values: Any) -> bytes:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    environment.globals.update(backtest_table=backtest_table, lift_table=lift_table)
    environment.filters["number"] = "{:,}".format
    return environment.get_template(template).render(values).encode()


def write_report(night: Night, failure: dict[str, Any] | None = None) -> None:
    """Write the night's report. A failure does not replace the report of lists that were served."""
    storage, key = night.project.storage, report_key(night)
    was_served = any(each.date == night.date for each in read_ledger(night.project).servings)
    old = storage.read(key) if failure and was_served else None
    if old and not is_live(night):
        return  # `status` and the alert tell of a backfill's failure
    if old and failure and VERDICT + b' class="bad"' not in old:
        _add_notice(night, "failure", failure=failure)
    else:
        storage.write(key, _page(night, failure, was_served))
    if failure:
        night.invalidate(ReportResult)


def note_rollback(project: Project) -> None:
    """Say what is served now, on the reports of the restored night and of those after it."""
    ledger = read_ledger(project)
    assert ledger.live
    for day in {each.date for each in ledger.servings if each.date >= ledger.live.date}:
        _add_notice(Night(project, day), "rollback", today=project.today())


def _add_notice(night: Night, kind: str, **values: Any) -> None:
    """Put it above the report's verdict, in place of any earlier one of its kind."""
    storage, live = night.project.storage, read_ledger(night.project).live
    if page := storage.read(report_key(night)):
        page = re.sub(f"(?s)<!--{kind}-->.*?<!--/{kind}-->".encode(), b"", page)
        notice = render(f"{kind}.html", date=night.date, live=live, **values)
        storage.write(report_key(night), page.replace(VERDICT, notice + VERDICT, 1))


def _page(night: Night, failure: dict[str, Any] | None, was_served: bool) -> bytes:
    """Render whatever the night has recorded, so that a failed night has a report too."""
    from pipeline.report import charts

    failed, storage = failure["step"].partition("_")[0] if failure else None, night.project.storage
    publish = None if failed in BEFORE_LISTS else night.find(PublishResult)
    evaluated = night.mode == FULL and failed not in BEFORE_METRICS and night.find(EvaluateResult)
    models = evaluated.models if evaluated else {}
    trained = {name: found for name in models if (found := night.find(TrainResult, name))}
    gates = ["events", "lists"] if publish or failed == "publish" else ["events"]
    gates = [] if failed in BEFORE_EVENTS else gates
    compared = night.find(ExperimentResult) if publish and night.config.experiment else None
    lift = compared.lift if compared else None
    return render(
        "report.html",
        config=night.config,
        date=night.date,
        failure=failure,
        was_served=was_served,
        live=read_ledger(night.project).live,
        validate=night.find(ValidateResult) if gates else None,
        publish=publish,
        promote=night.find(PromoteResult) if models else None,
        checks=[
            each
            for gate in gates
            for each in storage.read_json(night.key(f"gate-{gate}.json")).get("checks", [])
        ],
        notes=list(dict.fromkeys(note for each in trained.values() for note in each.notes)),
        starts={
            name: trained[name].lineage["start"]
            for name in night.config.networks
            if name in trained
        },
        models=models,
        curves=charts.training_curves(trained),
        over_nights=charts.over_nights(night),
        test_window=_test_window(night, trained),
        trade_off=charts.trade_off(models, night.config.evaluation.k),
        outcomes=list(outcomes(night)) if publish else [],
        lift=lift,
        lift_charts=charts.lift_charts(lift) if lift else [],
        changes=changes(night, publish.model) if publish else None,
        users=sample_users(night, SAMPLE_USERS, with_interests=not failure) if publish else [],
    )


def _test_window(night: Night, trained: dict[str, TrainResult]) -> str:
    cutoff = next((each.stages["holdout"]["cutoff"] for each in trained.values()), None)
    if cutoff is None:
        return "each user's held-out clicks"
    first = datetime.fromisoformat(cutoff).astimezone(night.config.zone).date()
    return f"the clicks from {first} to {night.date}"


def without_users(page: bytes, hashes: Collection[str]) -> bytes | None:
    """Remove these sample users from the page. Returns None if the page shows none of them."""
    # Each sample user stands between two comments, which escaped text cannot forge.
    cleaned = re.sub(
        rb"(?s)<!--user (\w+)-->.*?<!--/user-->",
        lambda found: b"" if found[1].decode() in hashes else found[0],
        page,
    )
    return None if cleaned == page else cleaned
