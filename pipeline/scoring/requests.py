"""Answer requests: order given items for a user, or say what to add to a basket. R: requests."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.data.dataset import Dataset, Entities
from models.data.histories import Histories, offsets_of
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN
from models.registry import FALLBACK
from pipeline.scoring.arrow import to_dataset, to_rows
from pipeline.scoring.executors import ASKED, Shipped, by_market, recommender_in
from pipeline.tables.files import Files

RANKED = pa.schema(
    {"request_id": pa.string(), "rank": pa.int32(), "item_id": pa.string(), "score": pa.float64()}
)
MOST_ITEMS = 2000  # in one request, and in one basket


def request_rows(
    shipped: Shipped, batches: Iterable[pa.RecordBatch], now: int, together: Files
) -> Iterator[pa.RecordBatch]:
    for market, batch in by_market(shipped.policies, batches):
        yield from answers(recommender_in(shipped, market), batch, shipped.zone, now, together)


def answers(
    recommender: Recommender, requests: pa.RecordBatch, zone: tzinfo, now: int, together: Files
) -> Iterator[pa.RecordBatch]:
    """A request has request_id, model, items and basket, beside its user's market and history.

    `together` holds the rows of `live_bought_together`.
    """
    has_items = pc.greater(pc.list_value_length(requests["items"]), 0)
    for model in requests["model"].unique().to_pylist():
        is_own = pc.equal(requests["model"], model)
        if len(some := requests.filter(pc.and_(is_own, has_items))):
            yield _in_order(recommender, model, some, _dataset(some, zone, now, together))
        if len(some := requests.filter(pc.and_not(is_own, has_items))):
            lists = recommender.lists(_dataset(some, zone, now, together), [model])[model]
            rows = to_rows(some["request_id"], lists)
            yield pa.record_batch(rows.columns[: len(RANKED)], schema=RANKED)


def _dataset(requests: pa.RecordBatch, zone: tzinfo, now: int, together: Files) -> Dataset:
    data, baskets = to_dataset([requests], zone), requests["basket"]
    if not len(ids := baskets.flatten()):
        return data
    lines = pa.table({"row": pc.list_parent_indices(baskets), "item_id": ids})
    pairs = together.dataset().to_table(filter=pc.field("item_id").isin(ids))
    # The rules take out what the user's market does not sell.
    pairs = pairs.group_by(["item_id", "related_id"]).aggregate([("score", "max")])
    related = lines.join(pairs, "item_id", join_type="inner").to_pydict()
    vocabulary = data.items.vocabulary.extended([*ids.to_pylist(), *related["related_id"]])
    basket = lines["row"].to_numpy(), vocabulary.indexes(ids.to_pylist())
    companions = (
        np.array(related["row"], int),
        vocabulary.indexes(related["related_id"]),
        np.array(related["score_max"]),
    )
    return with_baskets(
        replace(data, items=Entities.plain(vocabulary.ids)), basket, companions, now
    )


def with_baskets(
    data: Dataset,
    basket: tuple[np.ndarray, np.ndarray],
    companions: tuple[np.ndarray, np.ndarray, np.ndarray],
    now: int,
) -> Dataset:
    """The histories, each followed by its basket, whose items the main list leaves out.

    `basket` holds rows and items, and `companions` rows, items and scores.
    """
    own, (rows, items, scores) = data.histories, companions
    order, lengths = np.lexsort((scores, items, rows)), np.bincount(rows, minlength=len(own))
    columns = items[order], np.ones(len(rows), bool), np.full(len(rows), now)
    return replace(
        data,
        histories=own.followed_by(*basket, now),
        resting={MAIN: own.where(np.zeros(len(own.items), bool)).followed_by(*basket, now)},
        companions=Histories(
            own.users, offsets_of(lengths), *columns, values=scores[order].astype("f4")
        ),
    )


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
