"""Whether the blend's scores are the chances that they claim to be, on the days after a night."""

from collections.abc import Iterator

import numpy as np

from benchmarks.nights import trained_night
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy

ROWS = ("movietweetings", "retail", "retail-repeats", "journey", "tmall", "steam", "beauty")
USERS = 10_000  # of all who are known, whether they came back or not
PARTS = {"lower half": (0, 0.5), "next 40%": (0.5, 0.9), "top tenth": (0.9, 1)}


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", *(f"{part}: expected, real hits" for part in PARTS)]
    for row in rows or ROWS:
        models, week = trained_night(row)
        users = np.random.default_rng(0).permutation(np.flatnonzero(week.first))[:USERS]
        recommender = Recommender(models, Policy(10, week.exclude_seen))
        lists = recommender.lists(week.before.take(users), ["blend"])["blend"]
        hits = week.truth.has(users[:, None], lists.items_in(week.data.items.vocabulary))
        is_scored = np.isfinite(lists.scores) & ~lists.from_fallback[:, None]
        order = lists.scores[is_scored].argsort()
        parts = (order[int(a * len(order)) : int(b * len(order))] for a, b in PARTS.values())
        yield [
            row,
            *(f"{lists.scores[is_scored][p].sum():.0f}, {hits[is_scored][p].sum()}" for p in parts),
        ]
