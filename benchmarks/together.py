"""Given one item of a later basket, NDCG@10 of its related items on the rest of that basket."""

from collections.abc import Iterator

import numpy as np

from benchmarks.nights import trained_night
from models.base import Embedding
from models.data.histories import Histories, offsets_of, pair_keys
from models.data.vocabulary import UNKNOWN
from models.evaluation.metrics import coverage, ndcg
from models.evaluation.splits import Window
from models.ranking.neighbours import nearest
from models.ranking.rules import ItemFilter, Policy
from models.ranking.together import bought_together
from pipeline.scoring.intervals import bootstrap_mean, interval

K, SALES_DAYS = 10, 28


def later_baskets(week: Window) -> Histories:
    """A row for each basket of two items or more. Its `users` are rows of the window."""
    clicks = week.data.histories.between(week.first, week.stop).clicks
    assert clicks.baskets is not None
    numbers = np.unique(pair_keys(clicks.rows, clicks.baskets), return_inverse=True)[1]
    order, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    columns = (each[order] for each in (clicks.items, clicks.clicked, clicks.times))
    offsets = offsets_of(sizes)
    baskets = Histories(clicks.rows[order][offsets[:-1]], offsets, *columns).distinct()
    return baskets.take(np.flatnonzero(baskets.lengths > 1))


def figures(week: Window, related: dict[str, np.ndarray]) -> Iterator[list[object]]:
    """`related` holds, by name, each item's list [items, K]."""
    baskets, past = later_baskets(week), week.before.histories.clicks
    given = baskets.items[baskets.offsets[:-1] + np.random.default_rng(0).integers(baskets.lengths)]
    best = np.argsort(-np.bincount(past.items[past.days_back < SALES_DAYS]))[: K + 1]
    others = np.argsort(best == given[:, None], axis=1, kind="stable")[:, :K]
    lists = {name: each[given] for name, each in related.items()} | {"best sellers": best[others]}
    for name, items in lists.items():
        hits = baskets.has(np.arange(len(given))[:, None], items) & (items != UNKNOWN)
        figure = interval([bootstrap_mean(ndcg(hits, baskets.lengths - 1))])
        spread = coverage(items, len(week.data.items))
        yield [len(given), name, "{:.4f} ± {:.4f}".format(*figure), f"{spread:.1%}"]


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", "baskets", "list", "NDCG@10", "Coverage"]
    for row in rows or ["journey"]:
        models, week = trained_night(row, ("ssept",))
        model, items = models["ssept"], week.data.items
        assert isinstance(model, Embedding)
        rules = ItemFilter(Policy(K, False), items.vocabulary.ids)
        similar = nearest(model.embeddings().detach().numpy(), K).indexes
        similar = model.items.vocabulary.translate(similar, items.vocabulary)
        related = {
            "bought_together": bought_together(week.before.histories, rules, K)[0],
            "nearest embeddings": np.vstack([similar, [UNKNOWN] * K])[
                items.map_to(model.items.vocabulary)
            ],
        }
        yield from ([row, *cells] for cells in figures(week, related))
