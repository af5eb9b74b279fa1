import numpy as np
import pytest
import torch

from models.data.dataset import Dataset, Entities
from models.data.histories import Histories, offsets_of
from models.ranking.index import Index
from models.ranking.recommender import Recommender
from models.ranking.rules import ItemRules, Policy
from models.ssept.config import SSEPTConfig
from models.ssept.model import SSEPT
from tests.models.examples import rank

USERS, ITEMS, EVENTS = 300, 4000, 8


@pytest.fixture
def searches(monkeypatch):
    """Lets an index serve a small catalogue, and notes how many users it is asked for."""
    asked, search = [], Index.search
    monkeypatch.setattr("models.ranking.catalogue.MIN_USERS", USERS)
    monkeypatch.setattr("models.ranking.search.MIN_ITEMS", ITEMS // 2)
    monkeypatch.setattr(Index, "search", lambda s, q, k: asked.append(len(q)) or search(s, q, k))
    return asked


def test_an_index_finds_the_best_items_that_are_unseen_and_permitted(
    searches, tmp_path, monkeypatch
):
    torch.manual_seed(0)
    monkeypatch.setattr("models.ranking.search.LEAST_SHARE", 1)  # so many that they need cells
    users, items = (Entities.plain([str(n) for n in range(size)]) for size in (USERS, ITEMS))
    model = SSEPT(SSEPTConfig(item_width=16, trend_weight=1), users, items).eval()
    model.has_learned.fill_(1)
    model.trend.tonight.copy_(torch.linspace(1, 0, ITEMS))
    seen = np.random.default_rng(0).integers(0, 100, USERS * EVENTS)  # some of the best
    events = seen.astype("i4"), np.ones(len(seen), bool), np.zeros(len(seen), int)
    data = Dataset(
        users, items, Histories(np.arange(USERS), offsets_of(np.full(USERS, EVENTS)), *events)
    )
    rules = ItemRules(frozenset(map(str, range(0, ITEMS, 3))))
    exact = rank(model, data.take(np.arange(USERS - 1)), 10, rules=rules)
    assert searches == []
    found = rank(model, data, 10, rules=rules)
    assert sum(searches) >= USERS
    assert (found.items[:-1] == exact.items).mean() >= 0.98
    assert (found.items % 3 > 0).all()
    assert not data.histories.has(np.arange(USERS)[:, None], found.items).any()

    builder, worker = (Recommender({"model": model}, Policy(10, True, rules)) for _ in range(2))
    builder.catalogue.build_indexes(data)
    builder.catalogue.save_indexes(tmp_path)
    worker.catalogue.load_indexes(tmp_path)
    searches.clear()
    few = worker.lists(data.take(np.arange(5)), ["model"])["model"]
    assert (searches[0], few.items.tolist()) == (5, found.items[:5].tolist())


def test_only_the_items_in_reach_are_scored_unless_a_user_has_seen_them(searches):
    users, items = (Entities.plain([str(n) for n in range(size)]) for size in (USERS, ITEMS))
    model = SSEPT(SSEPTConfig(item_width=16, trend_weight=1), users, items).eval()
    model.has_learned.fill_(1)
    model.trend.tonight.copy_(-torch.arange(ITEMS))
    seen = np.append(np.full(USERS - 1, ITEMS - 1), np.arange(ITEMS // 2)).astype("i4")
    offsets = np.append(np.arange(USERS), len(seen))
    events = seen, np.ones(len(seen), bool), np.zeros(len(seen), int)
    data = Dataset(users, items, Histories(np.arange(USERS), offsets, *events))
    recommender = Recommender({"model": model}, Policy(3, True))
    found = recommender.lists(data, ["model"])["model"].items
    (reach,) = recommender.catalogue.searches["model"].indexes.values()
    assert len(reach.items) < ITEMS / 10
    assert (set(found[0]), found[-1].min()) == ({0, 1, 2}, ITEMS // 2)
