"""Whether the blend's scores are the chances that they claim to be, on the days after a night."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.nights import WITHOUT_NETWORKS, trained_night
from models.evaluation.splits import Window
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN, ItemRules, Policy

ROWS = ("movietweetings", "retail", "retail-repeats", "journey", "tmall", "steam", "beauty")
USERS = 30_000  # of all who are known, whether they came back or not


def _named(week: Window) -> dict[str, Policy]:
    tenth = ItemRules(allowed=frozenset(week.data.items.vocabulary.ids[::10]))
    named = {"`where`, a tenth of the items": Policy(10, week.exclude_seen, tenth)}
    repeats = {"`items: new`": Policy(10, True), "`items: seen`": Policy(10, False, only_seen=True)}
    return named if week.exclude_seen else named | repeats


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", "list", "sum of the chances", "hits", "off by"]
    for row in rows or (*ROWS, "ta-feng", "globo"):
        models, week = trained_night(row, WITHOUT_NETWORKS)
        users = np.random.default_rng(0).permutation(np.flatnonzero(week.first))[:USERS]
        named = _named(week)
        recommender = Recommender(models, Policy(10, week.exclude_seen), named)
        found = recommender.all_lists(week.before.take(users), {"blend": [MAIN, *named]})["blend"]
        clicked = replace(week, exclude_seen=False).truth
        for name, lists in found.items():
            is_scored = np.isfinite(lists.scores) & ~lists.from_fallback[:, None]
            is_hit = clicked.has(users[:, None], lists.items_in(week.data.items.vocabulary))
            expected, hits = lists.scores[is_scored].sum(), is_hit[is_scored].sum()
            yield [row, name, f"{expected:,.0f}", f"{hits:,}", f"{expected / hits - 1:+.0%}"]
