"""How good the places are that items with no event get, by their titles and features.

The catalogue gains the items whose first event falls in the four weeks after the night.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.nights import night_folders, plan_of, stage_of, trained_night
from models.data.dataset import Entities
from models.data.histories import SECONDS_PER_DAY
from models.data.vocabulary import Vocabulary
from models.evaluation.evaluator import Evaluator
from models.evaluation.metrics import ndcg
from models.evaluation.splits import Split, Window
from models.ranking.cold_start import with_cold_start_items
from models.ranking.config import BlendConfig
from models.ranking.recommender import Recommender
from models.ranking.rules import ItemRules, Policy
from models.training.stages import train_stages
from models.training.trainer import TrainingOptions

ROWS = ("movietweetings", "movietweetings@2013-08-10", "retail", "retail@2011-11-09")
BASE_MODELS = ("ssept", "purs")
DAYS_AHEAD, K = 28, 10


def _catalogue(week: Window) -> tuple[Entities, np.ndarray]:
    """The catalogue, and its new items as indexes of the week's."""
    items, events = week.data.items, week.data.histories
    assert week.start_time is not None
    listed = np.unique(events.items[events.times < week.start_time + DAYS_AHEAD * SECONDS_PER_DAY])
    catalogue = Entities(Vocabulary(items.vocabulary.lookup(listed)), items.features.take(listed))
    return catalogue, np.setdiff1d(listed, week.before.histories.items)


def table(rows: list[str]) -> Iterator[list[object]]:
    yield [
        *("data", "new items", "their share of clicks", "of places", "of hits"),
        *("NDCG@10 without them", "with", "among them alone", "in random order"),
    ]
    for row in rows or ROWS:
        known, week = trained_night(row)
        (catalogue, new), evaluator = _catalogue(week), Evaluator(week)
        models = {name: with_cold_start_items(m, catalogue, len(new)) for name, m in known.items()}
        split, new_items = plan_of(row)[0], week.data.items.take(new)
        validation, test = (
            replace(w, data=replace(w.data, new_items=new_items))
            for w in (split.validation, split.test)
        )
        options = TrainingOptions(exclude_seen=week.exclude_seen)
        base = partial(stage_of, night_folders(row, BASE_MODELS))
        *_, served = train_stages("blend", BlendConfig(), Split(validation, test), options, base)
        models["blend"] = served.model
        policy, truth = Policy(K, week.exclude_seen), evaluator.truth
        only_new = ItemRules(allowed=frozenset(week.data.items.vocabulary.lookup(new)))
        without, listed, among = (
            evaluator.ranked(Recommender(*each), ["blend"])["blend"]
            for each in (
                (known, policy),
                (models, policy),
                (models, replace(policy, items=only_new)),
            )
        )
        is_new, hits, wanted = (
            np.isin(listed, new),
            evaluator.hits(listed),
            truth.count(np.isin(truth.items, new)),
        )
        at_random = (wanted / len(new))[:, None].repeat(K, axis=1)
        shares = wanted.sum() / len(truth.items), is_new.mean(), is_new[hits].mean()
        discounts = 1 / np.log2(np.arange(K) + 2)
        ideal = discounts.cumsum()[wanted.clip(1, K) - 1]
        figures = (
            ndcg(evaluator.hits(without), truth.lengths),
            ndcg(hits, truth.lengths),
            ndcg(evaluator.hits(among), wanted)[wanted > 0],
            (at_random @ discounts / ideal)[wanted > 0],
        )
        yield [row, len(new), *(f"{e:.1%}" for e in shares), *(f"{e.mean():.4f}" for e in figures)]
