"""Measure earlier nights' lists on the clicks that came after them."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.evaluation.metrics import hit_rate, ndcg
from models.evaluation.splits import Window, between_times
from pipeline.runs.context import Night
from pipeline.scoring.arrow import HISTORY_COLUMNS, to_dataset
from pipeline.scoring.training_data import sequence_files
from pipeline.tables.declarations import RECOMMENDATIONS

NIGHTS, DAYS_AFTER = 7, 7
MAX_USERS, USERS_AT_ONCE = 5000, 1024


def outcomes(night: Night) -> Iterator[dict[str, Any]]:
    """For each night, newest first: the metrics of the users who had a list and then clicked."""
    project, k = night.project, night.config.evaluation.k
    days = [day for day in project.days_in(RECOMMENDATIONS) if day < night.date][-NIGHTS:]
    data = to_dataset(_active_after(night, days[0]) if days else [])
    lists = project.tables.files(RECOMMENDATIONS)
    for day in reversed(days):
        last = min(day + timedelta(days=DAYS_AFTER), night.date)
        start, end = (int(project.end_of(each).timestamp()) for each in (day, last))
        window = between_times(data, start, end, night.config.publish.exclude_seen)
        user_ids = pa.array(data.users.vocabulary.lookup(window.rows), pa.string())
        wanted = pc.field("user_id").isin(user_ids) & (pc.field("rank") <= k)
        rows = lists.only(date=day).dataset().to_table(filter=wanted)
        if names := sorted(rows["model"].unique().to_pylist()):
            models = {n: _metrics(window, rows.filter(pc.field("model") == n), k) for n in names}
            users = max(each["users"] for each in models.values())
            yield {"date": day, "days": (last - day).days, "users": users, "models": models}


def _metrics(window: Window, lists: pa.Table, k: int) -> dict[str, float]:
    users = window.data.users.vocabulary.indexes(lists["user_id"].to_pylist())
    items = window.data.items.vocabulary.indexes(lists["item_id"].to_pylist())
    hits, listed = np.zeros((len(window.truth), k), bool), np.unique(users)
    hits[users, lists["rank"].to_numpy() - 1] = window.truth.has(users, items)
    return {
        "users": len(listed),
        "ndcg": float(ndcg(hits[listed], window.truth.lengths[listed]).mean()),
        "hit_rate": float(hit_rate(hits[listed]).mean()),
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
