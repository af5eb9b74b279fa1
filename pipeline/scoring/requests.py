"""Answer requests: order given items for a user, or say what to add to a basket. R: requests."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.data.dataset import Dataset, Entities
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN
from models.registry import FALLBACK
from pipeline.scoring.arrow import to_dataset, to_rows
from pipeline.scoring.executors import ASKED, Shipped, by_market, recommender_in

RANKED = pa.schema(
    {"request_id": pa.string(), "rank": pa.int32(), "item_id": pa.string(), "score": pa.float64()}
)
MOST_ITEMS = 2000  # in one request, and in one basket


def request_rows(
    shipped: Shipped, batches: Iterable[pa.RecordBatch], now: int
) -> Iterator[pa.RecordBatch]:
    for market, batch in by_market(shipped.policies, batches):
        yield from answers(recommender_in(shipped, market), batch, shipped.zone, now)


def answers(
    recommender: Recommender, requests: pa.RecordBatch, zone: tzinfo, now: int
) -> Iterator[pa.RecordBatch]:
    """A request has request_id, model, items and basket, beside its user's row of `sequences`."""
    has_items = pc.greater(pc.list_value_length(requests["items"]), 0)
    for model in requests["model"].unique().to_pylist():
        is_own = pc.equal(requests["model"], model)
        if len(some := requests.filter(pc.and_(is_own, has_items))):
            yield _in_order(recommender, model, some, _with_baskets(some, zone, now))
        if len(some := requests.filter(pc.and_not(is_own, has_items))):
            lists = recommender.lists(_with_baskets(some, zone, now), [model])[model]
            rows = to_rows(some["request_id"], lists)
            yield pa.record_batch(rows.columns[: len(RANKED)], schema=RANKED)


def _with_baskets(requests: pa.RecordBatch, zone: tzinfo, now: int) -> Dataset:
    data, ids = to_dataset([requests], zone), requests["basket"].flatten().to_pylist()
    items = Entities.plain(data.items.vocabulary.extended(ids).ids)
    rows = pc.list_parent_indices(requests["basket"]).to_numpy()
    return with_baskets(replace(data, items=items), rows, items.vocabulary.indexes(ids), now)


def with_baskets(data: Dataset, rows: np.ndarray, items: np.ndarray, now: int) -> Dataset:
    """The histories, each followed by its basket, whose items the main list leaves out."""
    nothing = data.histories.where(np.zeros(len(data.histories.items), bool))
    resting = {MAIN: nothing.followed_by(rows, items, now)} if len(items) else {}
    return replace(data, histories=data.histories.followed_by(rows, items, now), resting=resting)


def _in_order(
    recommender: Recommender, model: str, requests: pa.RecordBatch, data: Dataset
) -> pa.RecordBatch:
    """The items that the rules permit. Those that no model knows come last, as they were given."""
    permit = recommender.given[ASKED].items.permit
    asked = [list(filter(permit, dict.fromkeys(each))) for each in requests["items"].to_pylist()]
    ids = [id_ for each in asked for id_ in each]
    known_as = recommender.products.ids_for(ids) if recommender.products else ids
    vocabulary, lengths = Vocabulary(dict.fromkeys(known_as)), np.array(list(map(len, asked)))
    mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    items, pooled = np.full(mask.shape, UNKNOWN, np.int32), recommender.pooled(data)
    items[mask] = vocabulary.indexes(known_as)
    scores = recommender.chances_of(model, pooled, items, vocabulary, ASKED)
    if len(cold := np.flatnonzero(np.isnan(scores).all(axis=1))):
        counts = recommender.chances_of(FALLBACK, pooled.take(cold), items[cold], vocabulary, ASKED)
        scores[cold] = counts / (len(recommender.models[FALLBACK].users) + 1)
    least = np.nanmin(scores, axis=1, initial=0, keepdims=True)
    rows, is_unknown = np.nonzero(mask)[0], np.isnan(scores)[mask]
    scores = np.where(np.isnan(scores), least, scores)[mask]
    order = np.lexsort((-scores, is_unknown, rows))
    ranks = np.nonzero(mask)[1] + 1
    columns = (
        requests["request_id"].take(rows),
        ranks,
        pa.array(ids, pa.string()).take(order),
        scores[order],
    )
    return pa.record_batch(list(columns), names=RANKED.names).cast(RANKED)
