"""EASE (Steck, WWW 2019): each active item as a ridge regression on all the others."""

import numpy as np
import torch
from scipy import sparse

from models.counts.log import Counted, Log, decayed
from models.counts.sparse import SparseRows
from models.counts.totals import Sums, Totals

ITEMS = 1500  # the inverse costs the cube of this
USERS, HISTORY = 50_000, 400
RIDGE, WIDTH = 200, 100
HALF_LIFE, OLDEST_WEIGHT = 45, 0.25


def count_gram(log: Log, totals: Totals) -> Counted:
    items, clicks = totals.most_active(ITEMS), log.latest
    rows = np.flatnonzero(clicks.lengths > 1)
    rows = rows[np.argsort(-clicks.last_times[rows], kind="stable")[: -(-USERS // log.parts)]]
    clicks = clicks.take(np.sort(rows)).tail(HISTORY)
    events = decayed(log.ages(clicks), HALF_LIFE) + OLDEST_WEIGHT, clicks.items, clicks.offsets
    matrix = sparse.csr_array(events, (len(clicks), log.item_count))[:, items]
    return {"gram": (matrix.T @ matrix).toarray()}


def ease_of(totals: Totals, sums: Sums) -> Counted:
    """The table `ease` keeps each item's largest weights, of either sign."""
    items, gram = totals.most_active(ITEMS), torch.tensor(sums["gram"])
    gram.diagonal().add_(RIDGE)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    weights = (-inverse / inverse.diagonal()).fill_diagonal_(0)
    kept = weights.abs().topk(min(WIDTH, len(items)), dim=1, sorted=False).indices
    pairs = np.repeat(items, kept.shape[1]), items[kept.numpy()].ravel()
    values = weights.gather(1, kept).numpy().ravel()
    return {"ease": SparseRows.of_pairs(*pairs, values, (len(totals.is_new),) * 2)}
