"""Measure earlier nights' lists on the clicks that came after them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.data.local_time import end_of_day
from models.data.products import Products
from models.evaluation.metrics import ndcg
from models.evaluation.splits import Window, between_times
from models.ranking.rules import MAIN
from pipeline.config.lists import TREATMENT
from pipeline.releases.ledger import read_ledger
from pipeline.runs.context import Night
from pipeline.scoring.arrow import HISTORY_COLUMNS, to_dataset
from pipeline.scoring.products import products_of
from pipeline.scoring.training_data import sequence_files
from pipeline.tables.declarations import RECOMMENDATIONS, SERVED
from pipeline.tables.files import Files

NIGHTS, DAYS_AFTER = 7, 7
MAX_USERS, USERS_AT_ONCE = 5000, 1024

Figures = dict[str, float | None]


@dataclass(frozen=True)
class Outcome:
    """A night's lists, over the users who had one and then clicked."""

    date: date
    days: int
    served: dict[str, Figures] = field(default_factory=dict)  # by list, as it was live
    models: dict[str, Figures] = field(default_factory=dict)  # each model's main list


def outcomes(night: Night) -> Iterator[Outcome]:
    """Newest first."""
    project, config, ledger = night.project, night.config, read_ledger(night.project)
    days = [day for day in project.days_in(RECOMMENDATIONS) if day < night.date][-NIGHTS:]
    products, by_default = products_of(project), config.publish.exclude_seen
    data = products.pooled(to_dataset(_active_after(night, days[0]) if days else [], config.zone))
    by_model, served = project.tables.files(RECOMMENDATIONS), project.tables.files(SERVED)
    for day in reversed(days):
        last = min(day + timedelta(days=DAYS_AFTER), night.date)
        start, end = end_of_day(day), end_of_day(last)
        window, outcome = (
            between_times(data, start, end, by_default),
            Outcome(day, (last - day).days),
        )
        for model in by_model.only(date=day).values("model"):
            files = by_model.only(date=day, model=model)
            outcome.models.update(_measured(model, window, files, products, config.evaluation.k))
        serving = ledger.live_after(day)
        live = served.only(serving=serving and serving.id)
        for name in sorted(live.values("list"), key=lambda name: name != MAIN):
            for arm in sorted(live.only(list=name).values("arm"), key=lambda arm: arm != TREATMENT):
                named = config.arms.get(arm, config).all_lists.get(name, config.publish)
                own = replace(window, exclude_seen=named.excludes_seen(by_default))
                label, files = (
                    name if arm == TREATMENT else f"{name} ({arm})",
                    live.only(list=name, arm=arm),
                )
                outcome.served.update(_measured(label, own, files, products, config.evaluation.k))
        if outcome.models or outcome.served:
            yield outcome


def _measured(
    label: str, window: Window, files: Files, products: Products, k: int
) -> dict[str, Figures]:
    """Nothing, if none of its users clicked. A list by category has no order to give an NDCG."""
    data = window.data
    user_ids = pa.array(data.users.vocabulary.lookup(window.rows), pa.string())
    lists = files.dataset().to_table(
        filter=pc.field("user_id").isin(user_ids) & (pc.field("rank") <= k)
    )
    if not len(lists):
        return {}
    users = data.users.vocabulary.indexes(lists["user_id"].to_pylist())
    items = data.items.vocabulary.indexes(products.ids_for(lists["item_id"].to_pylist()))
    hits, listed, is_hit = (
        np.zeros((len(window.truth), k), bool),
        np.unique(users),
        window.truth.has(users, items),
    )
    hits[users[is_hit], lists["rank"].to_numpy()[is_hit] - 1] = True
    by_category = "category" in lists.column_names and not lists["category"].null_count
    gain = None if by_category else float(ndcg(hits[listed], window.truth.lengths[listed]).mean())
    return {
        label: {
            "users": len(listed),
            "ndcg": gain,
            "hit_rate": float(hits[listed].any(axis=1).mean()),
        }
    }


def _active_after(night: Night, day: date) -> Iterator[pa.RecordBatch]:
    """The sequences of about MAX_USERS users who have an event after the day."""
    sequences, count = sequence_files(night).dataset(), 0
    for batch in sequences.to_batches(HISTORY_COLUMNS, batch_size=USERS_AT_ONCE):
        is_later = pc.greater_equal(batch["event_times"].flatten(), night.project.end_of(day))
        active = pc.list_parent_indices(batch["event_times"]).filter(is_later).unique()
        yield batch.take(active)
        if (count := count + len(active)) >= MAX_USERS:
            return
