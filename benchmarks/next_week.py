"""The served list against the obvious ones: publish for D, score NDCG@10 on the next week."""

from collections.abc import Iterator

from benchmarks.nights import CASES, LISTS, trained_night
from models.evaluation.evaluator import Evaluator
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", "users", "own most bought", *LISTS, "blend over the obvious list"]
    for row in rows or [name for name, case in CASES.items() if case.date]:
        models, week = trained_night(row)
        evaluator = Evaluator(week)
        lists = {"own": evaluator.past.histories.clicks.favourites(10)}
        lists |= evaluator.ranked(Recommender(models, Policy(10, week.exclude_seen)), LISTS)
        per_user = {name: evaluator.per_user(each, False) for name, each in lists.items()}
        ndcg = {name: each["ndcg_at_10"].mean() for name, each in per_user.items()}
        gain = ndcg["blend"] / max(ndcg["own"], ndcg["popular"]) - 1
        yield [
            row,
            len(evaluator.truth),
            *(f"{each:.4f}" for each in ndcg.values()),
            f"{gain:+.0%}",
        ]
