"""The served list against the obvious ones: publish for D, score NDCG@10 on the next week."""

from collections.abc import Iterator

from models.evaluation.measure import Judge
from models.lineup import ranker_for

from benchmarks.nights import CASES, LISTS, trained_night


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", "users", "own most bought", *LISTS, "blend over the obvious list"]
    for row in rows or [name for name, case in CASES.items() if case.date]:
        models, week = trained_night(row)
        judge = Judge(week)
        lists = {"own": judge.past.histories.clicks.favourites(10)}
        lists |= {n: judge.ranked(ranker_for(n, models, week.exclude_seen), 10) for n in LISTS}
        ndcg = {n: judge.per_user(each, False)["ndcg_at_10"].mean() for n, each in lists.items()}
        gain = ndcg["blend"] / max(ndcg["own"], ndcg["popular"]) - 1
        yield [row, len(judge.truth), *(f"{each:.4f}" for each in ndcg.values()), f"{gain:+.0%}"]
