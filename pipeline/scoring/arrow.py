"""Rows of `sequences` as integer arrays, and ranked lists as rows."""

from collections.abc import Iterable
from datetime import tzinfo
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.data.dataset import Dataset, Entities
from models.data.histories import NOT_RETURNED, SECONDS_PER_DAY, Histories, offsets_of
from models.data.local_time import local_times
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.ranking.rules import Policy

if TYPE_CHECKING:  # they load PyTorch
    from models.ranking.reasons import Reasons
    from models.ranking.top_k import Lists

HISTORY_COLUMNS = [
    *("user_id", "item_ids", "clicked", "event_times"),
    *("weights", "basket_ids", "return_times", "values"),
]


def to_dataset(batches: Iterable[pa.RecordBatch], zone: tzinfo) -> Dataset:
    """Read rows of `sequences`, with their times as the clocks of `zone` show them.

    Only one batch's id strings are in memory at a time; the rest is up to 33 bytes an event.
    """
    user_ids: list[str] = []
    index_of: dict[str, int] = {}
    kinds = ("i8", "i4", "?", "i8", "f4", "i4", "i8", "f4")
    lengths, items, clicked, times, weights, baskets, returns, values = (
        [np.zeros(0, kind)] for kind in kinds
    )
    for batch in batches:
        user_ids += batch["user_id"].to_pylist()
        lengths.append(pc.list_value_length(batch["item_ids"]).to_numpy())
        encoded = batch["item_ids"].flatten().dictionary_encode()
        indexes = [
            index_of.setdefault(id_, len(index_of)) for id_ in encoded.dictionary.to_pylist()
        ]
        items.append(np.array(indexes, np.int32)[encoded.indices.to_numpy()])
        clicked.append(batch["clicked"].flatten().to_numpy(zero_copy_only=False))
        times.append(_local_times(batch["event_times"].flatten(), zone))
        weighed = _by_event(batch["weights"], lengths[-1])
        weights.append(weighed.fill_null(1).to_numpy().astype("f4"))
        named = _by_event(batch["basket_ids"], lengths[-1]).dictionary_encode().indices
        days = pa.array(-1 - times[-1] // SECONDS_PER_DAY, pa.int32())  # below all named baskets
        baskets.append(pc.coalesce(named, days).to_numpy())
        returns.append(_return_times(_by_event(batch["return_times"], lengths[-1]), zone))
        values.append(_values(_by_event(batch["values"], lengths[-1])))
    histories = Histories(
        np.arange(len(user_ids), dtype=np.int32),
        offsets_of(np.concatenate(lengths)),
        np.concatenate(items),
        np.concatenate(clicked),
        np.concatenate(times),
        np.concatenate(weights) if any((each != 1).any() for each in weights) else None,
        np.concatenate(baskets) if any((each >= 0).any() for each in baskets) else None,
        np.concatenate(returns) if any((each != NOT_RETURNED).any() for each in returns) else None,
        None if all(np.isnan(each).all() for each in values) else np.concatenate(values),
    )
    return Dataset(Entities.plain(user_ids), Entities.plain(list(index_of)), histories)


def _local_times(instants: pa.Array, zone: tzinfo) -> np.ndarray:
    return local_times(instants.cast(pa.int64()).to_numpy() // 1_000_000, zone)


def _return_times(instants: pa.Array, zone: tzinfo) -> np.ndarray:
    if instants.null_count == len(instants):
        return np.broadcast_to(NOT_RETURNED, len(instants))  # which takes no memory
    times = np.full(len(instants), NOT_RETURNED)
    times[np.asarray(instants.is_valid())] = _local_times(instants.drop_null(), zone)
    return times


def _values(money: pa.Array) -> np.ndarray:
    if money.null_count == len(money):
        return np.broadcast_to(np.float32(np.nan), len(money))
    return np.asarray(money.to_numpy(zero_copy_only=False).clip(-1e30, 1e30), "f4")


def _by_event(lists: pa.ListArray, lengths: np.ndarray) -> pa.Array:
    """An optional column's values; a null list stands for one of nulls."""
    if lists.null_count == len(lists):
        return pa.nulls(lengths.sum(), lists.type.value_type)
    given = np.repeat(lists.is_valid().to_numpy(zero_copy_only=False), lengths)
    return lists.flatten().take(pa.array(np.cumsum(given) - 1, mask=~given))


def to_rows(user_ids: pa.Array, lists: "Lists") -> pa.RecordBatch:
    rows, positions = np.nonzero(lists.items != UNKNOWN)
    return pa.record_batch(
        {
            "user_id": user_ids.take(rows),
            "rank": pa.array(positions + 1, pa.int32()),
            "item_id": _ids(lists.items[rows, positions], lists.vocabulary),
            "score": pa.array(lists.scores[rows, positions], pa.float64()),
            "source": pa.array(["model", "fallback"]).take(lists.from_fallback[rows].astype(int)),
        }
    )


def list_columns(user_ids: pa.Array, lists: "Lists", policy: Policy) -> dict[str, pa.Array]:
    """Those of `to_rows`. In a list by category, each category has ranks of its own."""
    rows = to_rows(user_ids, lists)
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    if policy.per_category:
        users, positions = np.nonzero(lists.items != UNKNOWN)
        codes = lists.categories[users, positions // policy.k]
        columns["category"] = pa.array(policy.items.category_names, pa.string()).take(codes - 1)
        columns["rank"] = pa.array(positions % policy.k + 1, pa.int32())
    return columns


def reason_columns(lists: "Lists", reasons: "Reasons") -> dict[str, pa.Array]:
    """In the order of `to_rows`."""
    from models.ranking.reasons import REASONS

    listed = lists.items != UNKNOWN
    named = reasons.items[listed]
    offsets = offsets_of((named != UNKNOWN).sum(axis=1)).astype(np.int32)
    ids = _ids(named[named != UNKNOWN], reasons.vocabulary)
    return {
        "reason": pa.array(REASONS).take(reasons.kinds[listed]),
        "reason_item_ids": pa.ListArray.from_arrays(offsets, ids),
        "unexpectedness": pa.array(reasons.unexpectedness[listed], from_pandas=True),
    }


def _ids(indexes: np.ndarray, vocabulary: Vocabulary) -> pa.Array:
    used = np.zeros(len(vocabulary), bool)
    used[indexes] = True
    codes = (np.cumsum(used) - 1)[indexes]
    return pa.array(vocabulary.lookup(np.flatnonzero(used)), pa.string()).take(codes)
