"""Which items share baskets more than their popularity explains. N: items."""

import numpy as np
from scipy import sparse

from models.counts.sparse import SparseRows
from models.data.histories import SECONDS_PER_DAY, Histories, pair_keys
from models.data.vocabulary import UNKNOWN
from models.ranking.rules import DEPTH, ItemFilter, within_cap

LATEST_CLICKS, LARGEST_BASKET = 10_000_000, 200
HALF_LIFE_DAYS, OLDEST_WEIGHT = 90, 0.1
PRIOR_BASKETS = 5


def bought_together(
    histories: Histories, rules: ItemFilter, k: int, cap: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each permitted item's related items [N, k], padded with UNKNOWN, and their scores.

    The score is the share of the item's baskets that hold the other, less the share expected of
    any baskets of those sizes. Only a score above 0 counts.
    """
    baskets, weights = _baskets(histories.clicks, len(rules.permitted))
    by_item, sizes = baskets.T.multiply(weights).tocsr(), baskets.sum(axis=1)
    counts, others = by_item.sum(axis=1), by_item @ (sizes - 1)
    shares, depth = others / max(others.sum(), 1), k * (DEPTH if cap else 1)
    own = SparseRows.of(by_item.indptr, by_item.indices, [by_item.data], len(sizes))
    table = SparseRows.of(baskets.indptr, baskets.indices, [baskets.data], len(counts))
    ranges = table.offsets[own.columns], table.offsets[own.columns + 1]
    related = np.full((len(counts), k), UNKNOWN, np.int32)
    scores = np.zeros(related.shape, np.float32)
    for block, pairs in own.sums_in_blocks(*ranges, table, depth):
        items, other = block.start + pairs.rows, pairs.columns
        excess = (pairs.values[:, 0] - others[items] * shares[other]) / (
            counts[items] + PRIOR_BASKETS
        )
        pairs = pairs.with_values([excess * (items != other) * rules.permitted[items]])
        best = np.sort(pairs.best(depth, rules.permitted, [])[0], axis=1)
        order = np.argsort(-(found := pairs.at(best)[0]), axis=1, kind="stable")
        best, found = (np.take_along_axis(each, order, axis=1) for each in (best, found))
        kept = within_cap(rules.category_codes[best], found > 0, cap, k) if cap else found > 0
        rows, positions = np.nonzero(kept)
        at = block.start + rows, (kept.cumsum(axis=1) - 1)[rows, positions]
        related[at], scores[at] = best[kept], found[kept]
    return related, scores


def _baskets(clicks: Histories, item_count: int) -> tuple[sparse.csr_array, np.ndarray]:
    """The baskets [any, N] of two items or more, and their weights, which fall with age."""
    if len(clicks.times) > LATEST_CLICKS:
        clicks = clicks.where(clicks.times >= np.sort(clicks.times)[-LATEST_CLICKS])
    labels = clicks.times // SECONDS_PER_DAY if clicks.baskets is None else clicks.baskets
    keys = pair_keys(clicks.rows, labels.astype(np.int64) & 0xFFFFFFFF)
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    ones = np.ones(len(numbers), np.float32)
    baskets = sparse.csr_array((ones, (numbers, clicks.items)), (len(first), item_count)).sign()
    sizes, ages = baskets.sum(axis=1), clicks.days_back[first]
    useful = np.flatnonzero((sizes > 1) & (sizes <= LARGEST_BASKET))
    return baskets[useful], (np.exp2(-ages / HALF_LIFE_DAYS) + OLDEST_WEIGHT)[useful]
