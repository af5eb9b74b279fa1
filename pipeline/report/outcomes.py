"""How earlier nights' lists did on the clicks that came after them."""

from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.evaluation.metrics import hit_rate, ndcg
from pipeline.runs.context import Night
from pipeline.tables.declarations import RECOMMENDATIONS, SEQUENCES

NIGHTS, DAYS_AFTER = 7, 7
MAX_USERS, USERS_AT_ONCE = 5000, 1024

History = tuple[list[str], np.ndarray, np.ndarray]  # item ids, clicked, seconds


def outcomes(night: Night) -> list[dict[str, Any]]:
    """By night and model: NDCG and hit rate over the users who had a list and then clicked."""
    project, k = night.project, night.config.evaluation.k
    lists = project.tables.files(RECOMMENDATIONS)
    held = sorted(map(date.fromisoformat, lists.by_partition()))
    days = [day for day in held if day < night.date][-NIGHTS:]
    histories = _active_since(night, int(project.end_of(days[0]).timestamp())) if days else {}
    found = []
    for day in reversed(days):
        last = min(day + timedelta(days=DAYS_AFTER), night.date)
        start, end = (int(project.end_of(each).timestamp()) for each in (day, last))
        truth = _clicked(histories, start, end, night.config.publish.exclude_seen)
        wanted = pc.field("user_id").isin(pa.array(truth, pa.string())) & (pc.field("rank") <= k)
        columns = ["model", "user_id", "rank", "item_id"]
        hits: dict[str, dict[str, np.ndarray]] = {}
        rows = lists.only(date=day).dataset().to_table(columns, wanted).to_pydict().values()
        for model, user, rank, item in zip(*rows, strict=True):
            places = hits.setdefault(model, {}).setdefault(user, np.zeros(k, bool))
            places[rank - 1] = item in truth[user]
        if hits:
            models = {model: _figures(each, truth) for model, each in sorted(hits.items())}
            users = max(map(len, hits.values()))
            found.append({"date": day, "days": (last - day).days, "users": users, "models": models})
    return found


def _figures(hits: dict[str, np.ndarray], truth: dict[str, set[str]]) -> dict[str, float]:
    matrix, relevant = np.stack(list(hits.values())), np.array([len(truth[user]) for user in hits])
    return {
        "ndcg": float(ndcg(matrix, relevant).mean()),
        "hit_rate": float(hit_rate(matrix).mean()),
    }


def _active_since(night: Night, start: int) -> dict[str, History]:
    found: dict[str, History] = {}
    sequences = night.project.tables.files(SEQUENCES).only(date=night.date).dataset()
    for batch in sequences.to_batches(batch_size=USERS_AT_ONCE):
        for row in range(len(batch)):
            times = batch["event_times"][row].values.cast(pa.int64()).to_numpy() // 1_000_000
            if times[-1] >= start:
                clicked = batch["clicked"][row].values.to_numpy(zero_copy_only=False)
                user_id, item_ids = batch["user_id"][row].as_py(), batch["item_ids"][row].as_py()
                found[user_id] = item_ids, clicked, times
        if len(found) >= MAX_USERS:
            break
    return found


def _clicked(
    histories: dict[str, History], start: int, end: int, exclude_seen: bool
) -> dict[str, set[str]]:
    truth = {}
    for user, (items, clicked, times) in histories.items():
        first, stop = np.searchsorted(times, (start, end))
        later = {items[place] for place in range(first, stop) if clicked[place]}
        if later := later.difference(items[:first] if exclude_seen else ()):
            truth[user] = later
    return truth
