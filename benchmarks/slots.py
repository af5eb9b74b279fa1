"""`due`, and `rank` for a cart and a category page, each against a shop's simple list."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.datasets import data_folder
from benchmarks.nights import CASES, WITHOUT_NETWORKS, trained_night
from benchmarks.together import SALES_DAYS, K, later_baskets
from models.base import Model
from models.data.histories import SECONDS_PER_DAY
from models.data.vocabulary import UNKNOWN
from models.evaluation.evaluator import Evaluator
from models.evaluation.metrics import ndcg
from models.evaluation.most_bought import most_bought
from models.evaluation.splits import Window
from models.ranking.recommender import Recommender
from models.ranking.rules import ItemFilter, Policy
from models.ranking.together import bought_together
from pipeline.scoring.intervals import bootstrap_mean, interval
from pipeline.scoring.requests import MOST_ITEMS, with_baskets

CATEGORY = {"journey": "product_category", "ta-feng": "subclass"}
USERS = 3000
Pair = tuple[np.ndarray, np.ndarray]  # for each user: our figure, and the simple list's


def _one_each(users: np.ndarray) -> np.ndarray:
    """One position for each of some users, so that the requests are independent."""
    order = np.random.default_rng(0).permutation(len(users))
    return order[np.sort(np.unique(users[order], return_index=True)[1])[:USERS]]


def due_hits(models: Mapping[str, Model], week: Window) -> Pair:
    assert week.start_time
    span, evaluator = range(week.start_time, week.start_time + 7 * SECONDS_PER_DAY), Evaluator(week)
    policy = Policy(K, False, only_seen=True, due=span)
    due = evaluator.ranked(Recommender(models, policy), ["blend"])["blend"]
    as_many = np.where(due != UNKNOWN, most_bought(evaluator, K), UNKNOWN)
    has_list = due[:, 0] != UNKNOWN
    ours, simple = (evaluator.hits(each).sum(axis=1)[has_list] for each in (due, as_many))
    return ours, simple


def cart_ndcg(models: Mapping[str, Model], week: Window) -> Pair:
    """The cart holds half of a later basket, and the rest is to be found."""
    assert week.start_time
    baskets, count = later_baskets(week), len(week.data.items)
    baskets = baskets.take(_one_each(baskets.users))
    half, rows = baskets.lengths // 2, np.arange(len(baskets))[:, None]
    cart, rest = baskets.between(0, half), baskets.between(half, baskets.lengths)
    rules = ItemFilter(Policy(K, False), week.data.items.vocabulary.ids)
    related, scores = (e[cart.items] for e in bought_together(week.before.histories, rules, K))
    kept = (related != UNKNOWN) & ~cart.has(cart.rows[:, None], related)
    at = cart.rows[np.nonzero(kept)[0]], related[kept]
    past, now = week.before.take(baskets.users), week.start_time - 1
    data = with_baskets(past, (cart.rows, cart.items), (*at, scores[kept]), now)
    lists = Recommender(models, Policy(K, False)).lists(data, ["blend"])["blend"]
    sums = sparse.csr_array((scores[kept], at), (len(cart), count)).toarray()
    summed = np.argsort(-sums, axis=1)[:, :K]
    summed[sums[rows, summed] == 0] = UNKNOWN
    ours, simple = (
        ndcg(rest.has(rows, each), rest.lengths)
        for each in (lists.items_in(week.data.items.vocabulary), summed)
    )
    return ours, simple


def category_ndcg(models: Mapping[str, Model], week: Window, categories: pd.Series) -> Pair:
    """All that has been sold in a category, for a user who goes on to buy in it."""
    vocabulary, past = week.data.items.vocabulary, week.before.histories.clicks
    codes = pd.factorize(categories.reindex(vocabulary.ids))[0]
    truth = week.truth.take(week.rows)
    asked = _one_each(truth.rows)
    asked = asked[codes[truth.items[asked]] >= 0]
    truth, users = truth.take(truth.rows[asked]), week.rows[truth.rows[asked]]
    wanted = codes[week.truth.take(week.rows).items[asked]]
    sales = np.bincount(past.items, 1e-6 + (past.days_back < SALES_DAYS), len(vocabulary))
    by_sales = np.argsort(-sales)[: np.count_nonzero(sales)]
    pages = pd.DataFrame([by_sales[codes[by_sales] == code][:MOST_ITEMS] for code in wanted])
    items, rows = pages.fillna(UNKNOWN).to_numpy(np.int32), np.arange(len(users))[:, None]
    recommender = Recommender(models, Policy(K, False))
    chances = recommender.chances_of("blend", week.before.take(users), items, vocabulary)
    ranked = items[rows, np.argsort(-np.nan_to_num(chances, nan=-1), axis=1, kind="stable")]
    targets = truth.count(codes[truth.items] == wanted[truth.rows])
    ours, simple = (ndcg(truth.has(rows, each[:, :K]), targets) for each in (ranked, items))
    return ours, simple


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", "list", "against", "users", "ours", "theirs", "difference"]
    for row in rows or CATEGORY:
        (models, week), name = trained_night(row, WITHOUT_NETWORKS), row.partition("@")[0]
        items = pd.read_parquet(data_folder() / CASES[name].data / "items.parquet")
        categories = items.astype({"item": str}).set_index("item")[CATEGORY[name]]
        found = {
            ("`due`, hits a user", "as many of their most bought"): due_hits(models, week),
            ("cart, NDCG@10", "summed `bought_together`"): cart_ndcg(models, week),
            ("category, NDCG@10", "its best sellers"): category_ndcg(models, week, categories),
        }
        for labels, (ours, simple) in found.items():
            lead = "{:+.3f} ± {:.3f}".format(*interval([bootstrap_mean(ours - simple)]))
            yield [
                row,
                *labels,
                f"{len(ours):,}",
                f"{ours.mean():.3f}",
                f"{simple.mean():.3f}",
                lead,
            ]
