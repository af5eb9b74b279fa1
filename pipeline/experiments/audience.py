"""The users who are most likely to take one item, by the live release."""

import pyarrow as pa
from pyspark.sql import functions as F

from models.data.files import ids_of
from models.ranking.rules import Policy
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.releases.ledger import read_ledger
from pipeline.releases.stages import served_stages
from pipeline.runs.context import Night
from pipeline.runtime.locks import IN_USE
from pipeline.scoring.job import chances
from pipeline.scoring.policy import Policies
from pipeline.scoring.products import products_of
from pipeline.tables.declarations import SEQUENCES


def audience(project: Project, item_id: str, top: int) -> pa.Table:
    """user_id, rank and score. The item rules do not apply: a campaign may precede the stock."""
    with project.locks.hold(IN_USE, shared=True), project.storage.scratch() as scratch:
        if (live := read_ledger(project).live) is None:
            raise InputError("Nothing is live yet.\nRun `nightrec run`.")
        held = project.days_in(SEQUENCES)  # a rollback may go back further than they do
        night = Night(project, min((day for day in held if day >= live.date), default=live.date))
        folders, products = served_stages(night, live.release, scratch), products_of(project)
        (known_as,) = products.ids_for([item_id])
        if known_as not in ids_of(folders[live.model], "items"):
            raise InputError(
                f'The live {live.model} knows no item "{item_id}".\n'
                "Ids are matched byte for byte. An item with no event needs a title or features."
            )
        policies = Policies(Policy(1, project.config.publish.exclude_seen), products)
        scores = chances(night, folders, policies, live.model, known_as)
        best = scores.orderBy(F.desc("score"), F.xxhash64("user_id")).limit(top).toArrow()
    return best.add_column(1, "rank", pa.array(range(1, len(best) + 1), pa.int32()))
