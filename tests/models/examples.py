"""Small data sets for the model tests."""

from dataclasses import replace

import numpy as np
import torch

from models.data.dataset import Dataset, Entities
from models.data.features import encode_features
from models.data.histories import SECONDS_PER_DAY, Histories, offsets_of
from models.data.vocabulary import Vocabulary
from models.evaluation.evaluator import Evaluator
from models.popular.config import PopularConfig
from models.popular.model import Popular
from models.ranking.recommender import Recommender
from models.ranking.rules import ItemRules, Policy

SMALL_SSEPT = {"epochs": 8, "item_width": 24, "user_width": 8, "batch_events": 64}
SMALL_CTR = {"epochs": 5, "batch_events": 128, "max_length": 8, "block": 4, "candidates": "all"}


def dataset(histories, items=None):
    """From {user: "a b -c"}: one event a day, and a minus marks a non-click."""
    events = [text.split() for text in histories.values()]
    flat = [event for row in events for event in row]
    names = [event.lstrip("-") for event in flat]
    catalogue = Entities.plain(items.split() if items else sorted(set(names)))
    return Dataset(
        Entities.plain(list(histories)),
        catalogue,
        Histories(
            np.arange(len(events), dtype=np.int32),
            offsets_of(np.array([len(row) for row in events])),
            catalogue.vocabulary.indexes(names),
            np.array([not event.startswith("-") for event in flat], bool),
            np.array([day * SECONDS_PER_DAY for row in events for day in range(len(row))], int),
        ),
    )


def rings(users=200, seed=0):
    """Users walk one of four rings of 15 items, from near its start, and dislike every fifth."""
    rng = np.random.default_rng(seed)
    histories = {}
    for user in range(users):
        ring, start = rng.choice(4, p=[0.55, 0.15, 0.15, 0.15]), rng.integers(15)
        steps = (start + np.arange(rng.integers(6, 13))) % 15
        histories[f"u{user}"] = " ".join(f"{'' if s % 5 else '-'}r{ring}i{s}" for s in steps)
    data = dataset(histories)
    ids = data.items.vocabulary.ids
    item_features = encode_features({"ring": [id_[:2] for id_ in ids]}, len(ids))
    user_features = encode_features({"age": [str(20 + user % 40) for user in range(users)]}, users)
    return Dataset(
        replace(data.users, features=user_features),
        Entities(Vocabulary(ids), item_features),
        data.histories,
    )


def grocer(users=400, days=70, seed=0):
    """Each user takes one staple at a pace of their own, and other things from their aisle."""
    rng, events = np.random.default_rng(seed), []
    for user in range(users):
        pace, staple, leaves = rng.choice([3, 10, 20]), rng.integers(20), rng.integers(20, 2 * days)
        for day in range(rng.integers(pace), min(days, leaves), pace):
            aisle = 20 + user % 5 * 30 + (rng.random(2) ** 2 * 30).astype(int)
            events += [(user, item, day * SECONDS_PER_DAY) for item in (staple, *aisle)]
    rows, items, times = np.array(events).T
    histories = Histories(
        np.arange(users, dtype=np.int32),
        offsets_of(np.bincount(rows, minlength=users)),
        items.astype(np.int32),
        np.ones(len(items), bool),
        times,
    )
    ids = [f"u{n}" for n in range(users)], [f"i{n}" for n in range(170)]
    return Dataset(*map(Entities.plain, ids), histories)


def explorers(users=300, seed=0):
    """Each user takes an item every other day from their aisle; a roamer takes half elsewhere."""
    rng, histories = np.random.default_rng(seed), {}
    for user in range(users):
        roams = user % 2
        aisles = np.where(rng.random(21) < roams / 2, rng.integers(10, size=21), user // 2 % 10)
        items = (f"a{aisle}i{rng.integers(16)}" for aisle in aisles)
        histories[f"{'roamer' if roams else 'regular'}{user}"] = " ".join(items)
    data = dataset(histories)
    return data.with_histories(replace(data.histories, times=2 * data.histories.times))


def fixed(**scores):
    """A model that gives every user these scores."""
    model = Popular(PopularConfig(), Entities.plain([]), Entities.plain(list(scores)))
    model.scores.copy_(torch.tensor(list(scores.values())))
    return model


def rank(model, data, k, exclude_seen=True, rules=None, **others):
    policy = Policy(k, exclude_seen, rules or ItemRules())
    return Recommender(others | {"model": model}, policy).lists(data, ["model"])["model"]


def measure(model, window):
    recommender = Recommender({"model": model}, Policy(10, window.exclude_seen))
    return Evaluator(window).list_metrics(recommender, ["model"], surprise=False)["model"]


def listed(lists):
    return [" ".join(lists.vocabulary.lookup(row[row >= 0])) for row in lists.items]


def spelled(data, histories):
    rows = np.split(histories.items, histories.offsets[1:-1])
    return [" ".join(data.items.vocabulary.lookup(row)) for row in rows]


def blend_lists(models, data, policy):
    return listed(Recommender(models, policy).lists(data, ["blend"])["blend"])
