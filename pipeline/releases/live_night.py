"""The live release with the histories that it scores, for questions that are asked by day."""

from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.releases.entries import Serving
from pipeline.releases.ledger import read_ledger
from pipeline.runs.context import Night
from pipeline.tables.declarations import SEQUENCES


def live_night(project: Project) -> tuple[Night, Serving]:
    if (live := read_ledger(project).live) is None:
        raise InputError("Nothing is live yet.\nRun `nightrec run`.")
    held = project.days_in(SEQUENCES)  # a rollback may go back further than they do
    return Night(project, min((day for day in held if day >= live.date), default=live.date)), live
