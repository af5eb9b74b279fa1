"""Which items share baskets more than their popularity explains. N: items."""

import numpy as np
import torch
from scipy import sparse

from models.data.histories import SECONDS_PER_DAY, Histories, pair_keys
from models.data.vocabulary import UNKNOWN
from models.ranking.rules import DEPTH, ItemFilter, within_cap
from models.ranking.top_k import top_k

LATEST_CLICKS, LARGEST_BASKET = 10_000_000, 200
HALF_LIFE_DAYS, OLDEST_WEIGHT = 90, 0.1
PRIOR_BASKETS = 5
CELLS_AT_ONCE = 1 << 24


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
    columns = np.flatnonzero(rules.permitted & (counts > 0))
    shares, baskets = (others / max(others.sum(), 1))[columns], baskets[:, columns]
    related = np.full((len(counts), k), UNKNOWN, np.int32)
    scores = np.zeros(related.shape, np.float32)
    for start in range(0, len(columns), step := CELLS_AT_ONCE // max(len(columns), 1) + 1):
        items = columns[start : start + step]
        pairs = (by_item[items] @ baskets).tocoo()
        own, other = items[pairs.row], pairs.col
        excess = (pairs.data - others[own] * shares[other]) / (counts[own] + PRIOR_BASKETS)
        best, found = _best(
            pairs.row, other, excess * (own != columns[other]), len(items), k * DEPTH
        )
        kept = found > 0
        if cap:
            kept = within_cap(rules.category_codes[columns[best]], kept, cap, k)
        ranks = kept.cumsum(axis=1) - 1
        rows, places = np.nonzero(kept & (ranks < k))
        at = items[rows], ranks[rows, places]
        related[at], scores[at] = columns[best[rows, places]], found[rows, places]
    return related, scores


def _best(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, count: int, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values [count, any] of each row's `k` highest cells."""
    order = np.argsort(pair_keys(rows, columns))
    places = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    packed = np.zeros((2, count, places.max(initial=0) + 1))
    packed[:, rows[order], places] = columns[order], values[order]
    best = top_k(torch.from_numpy(packed[1]).float(), k).numpy()
    found = np.take_along_axis(packed, best[None], axis=2)
    return found[0].astype(int), found[1]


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
