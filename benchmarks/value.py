"""What `optimise: value` gains in the money of its hits, and what it costs in NDCG@10."""

from collections.abc import Iterator

import numpy as np

from benchmarks.nights import WITHOUT_NETWORKS, trained_night
from models.evaluation.list_outcomes import outcome_of
from models.ranking.money import usual_values
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN, Policy

ROWS = (
    *(f"retail-repeats@2011-11-{day}" for day in (16, 23, 30)),
    *(f"ta-feng@2001-02-{day:02}" for day in (7, 14, 21)),
)


def figures(row: str) -> tuple[int, np.ndarray]:
    """The users, and the mean NDCG and value [2] of the plain list and of the other [2]."""
    models, week = trained_night(row, WITHOUT_NETWORKS)
    clicks, vocabulary = week.before.histories.clicks, week.data.items.vocabulary
    assert clicks.values is not None
    usual = usual_values(vocabulary.lookup(clicks.items), clicks.values, np.ones(len(clicks.items)))
    plain = Policy(10, week.exclude_seen)
    earners = {"earners": Policy(10, week.exclude_seen, values=usual)}
    recommender, past = Recommender(models, plain, earners), week.before.take(week.rows)
    found = recommender.all_lists(past, {"blend": [MAIN, "earners"]})["blend"]
    later = past.with_histories(
        week.histories.between(week.first, week.stop).take(week.rows).clicks
    )
    outcomes = [outcome_of(lists, plain, past.histories, later) for lists in found.values()]
    return len(week.rows), np.nanmean(outcomes, axis=2)


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", "users", "value of hits: plain, optimised", "gain", "NDCG@10", "share kept"]
    ratios = []
    for row in rows or ROWS:
        users, (plain, earners) = figures(row)
        ratios.append(ratio := earners / plain)
        value, ndcg = f"{plain[1]:.1f}, {earners[1]:.1f}", f"{plain[0]:.4f}, {earners[0]:.4f}"
        yield [row, f"{users:,}", value, f"{ratio[1] - 1:+.1%}", ndcg, f"{ratio[0]:.1%}"]
    kept, gain = np.mean(ratios, axis=0)
    yield ["mean", "", "", f"{gain - 1:+.1%}", "", f"{kept:.1%}"]
