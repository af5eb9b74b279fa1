"""The served list against a two-stage peer: publish for D, score NDCG@10 on the next days."""

from collections.abc import Iterator

import numpy as np

from benchmarks.nights import LISTS, WITHOUT_NETWORKS, trained_night
from models.evaluation.evaluator import Evaluator
from models.evaluation.most_bought import most_bought
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy

# The figures to beat; docs/benchmarks.md says whose they are.
PEER = {
    "movietweetings@2013-08-24": 0.1740,
    "movietweetings@2013-08-10": 0.1306,
    "retail@2011-11-30": 0.1320,
    "retail@2011-11-09": 0.1743,
    "retail-repeats@2011-11-30": 0.4018,
    "retail-repeats@2011-11-09": 0.3623,
    "journey@2017-12-04": 0.2961,
    "journey@2017-11-06": 0.3070,
    "tmall@2013-08-08": 0.1661,
    "tmall@2013-07-18": 0.1639,
    "steam@2017-12-10": 0.1271,
    "steam@2017-11-12": 0.1319,
    "beauty@2014-07-01": 0.1035,
    "beauty@2014-06-10": 0.1132,
}
ROWS = (*PEER, "ta-feng", "globo")
ALONE = "blend without networks"


def _ndcg(row: str) -> tuple[int, dict[str, float]]:
    models, week = trained_night(row)
    evaluator, policy = Evaluator(week), Policy(10, week.exclude_seen)
    lists = {"own most bought": most_bought(evaluator, 10)}
    lists |= evaluator.ranked(Recommender(models, policy), LISTS)
    alone = Recommender(trained_night(row, WITHOUT_NETWORKS)[0], policy)
    lists[ALONE] = evaluator.ranked(alone, ["blend"])["blend"]
    per_user = {name: evaluator.per_user(each, False) for name, each in lists.items()}
    return len(evaluator.truth), {n: each["ndcg_at_10"].mean() for n, each in per_user.items()}


def _without_networks(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", "users", ALONE, "over peer"]
    for row in rows or ROWS:
        models, week = trained_night(row, WITHOUT_NETWORKS)
        evaluator, recommender = Evaluator(week), Recommender(models, Policy(10, week.exclude_seen))
        ndcg = evaluator.list_metrics(recommender, ["blend"], False)["blend"]["ndcg_at_10"]
        yield [row, len(evaluator.truth), f"{ndcg:.4f}", f"{ndcg / PEER.get(row, np.nan):.3f}"]


def table(rows: list[str]) -> Iterator[list[object]]:
    """With `alone` before the rows, no network is trained."""
    if rows[:1] == ["alone"]:
        yield from _without_networks(rows[1:])
        return
    ratios = ("blend / peer", f"blend / {ALONE}", "purs / ssept")
    yield ["data", "users", "own most bought", *LISTS, ALONE, *ratios]
    found = []
    for row in rows or ROWS:
        users, ndcg = _ndcg(row)
        blend, peer = ndcg["blend"], PEER.get(row, np.nan)
        shares = blend / peer, blend / ndcg[ALONE], ndcg["purs"] / ndcg["ssept"]
        found += [shares] if row in PEER else []
        yield [row, users, *(f"{e:.4f}" for e in ndcg.values()), *(f"{e:.3f}" for e in shares)]
    if found:
        yield ["mean", *[""] * (len(LISTS) + 3), *(f"{e:.3f}" for e in np.mean(found, axis=0))]
