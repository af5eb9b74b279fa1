import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from models.data.dataset import Entities
from models.errors import NotFiniteError
from models.evaluation.measure import Judge
from models.evaluation.splits import leave_one_out
from models.popular.config import PopularConfig
from models.popular.model import Popular
from models.ranking import Ranker, top_k
from models.rules import ItemRules
from models.ssept.config import SSEPTConfig
from models.ssept.model import SSEPT
from models.training.stages import fit
from models.training.trainer import Run
from tests.models.examples import dataset, listed


def fixed(**scores):
    model = Popular(PopularConfig(), Entities.plain([]), Entities.plain(list(scores)))
    model.scores.copy_(torch.tensor(list(scores.values())))
    return model


def test_seen_and_unavailable_items_go_before_the_cut():
    model, data = fixed(a=5, b=4, c=3, d=2, e=1), dataset({"ann": "a -c", "bob": "a b c d"})
    assert listed(Ranker(model).rank(data, 2)) == ["b d", "e"]
    assert listed(Ranker(model, exclude_seen=False).rank(data, 2)) == ["a b", "a b"]
    assert listed(Ranker(model, rules=ItemRules(frozenset("bez"))).rank(data, 9)) == ["d", ""]


def test_seen_means_the_whole_history_not_the_models_window():
    data = dataset({"ann": "a b c d e"}, items="a b c d e f")
    model = SSEPT(SSEPTConfig(max_length=2), data.users, data.items)
    model.has_learned.fill_(1)
    assert listed(Ranker(model).rank(data, 6)) == ["f"]


def test_a_user_that_the_model_cannot_score_gets_the_fallback():
    data = dataset({"ann": "a", "bob": "-a", "cy": "z"}, items="a b z")
    model = SSEPT(SSEPTConfig(), data.users, Entities.plain(["a", "b"]))
    model.has_learned.fill_(1)
    lists = Ranker(model, fallback=fixed(z=3, b=2, a=1)).rank(data, 2)
    assert listed(lists) == ["b", "z b", "b a"]
    assert lists.from_fallback.tolist() == [False, True, True]


def test_a_shortlist_bounds_what_is_scored():
    ranker = Ranker(fixed(a=1, b=2, c=3, d=4), shortlist=((fixed(d=1, c=2, b=3, a=4), 2),))
    assert listed(ranker.rank(dataset({"ann": "a"}), 2)) == ["c b"]


def test_shortlists_and_own_favourites_join_without_repeats():
    model = fixed(a=1, b=2, c=3, d=4, e=5, f=6)
    sources = (fixed(a=1, b=3, c=2), 1), (fixed(a=3, b=2, c=1), 1)
    ranker, data = (
        Ranker(model, None, sources, False, own_items=1),
        dataset({"ann": "e d e -f -f -f"}),
    )
    with torch.inference_mode():
        (pool,) = ranker.pools(data, 3)
    assert model.items.vocabulary.lookup(pool.items[0].numpy()) == ["e", "c", "b"]
    assert listed(ranker.rank(data, 9)) == ["e c b a"]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_is_an_error(bad):
    with pytest.raises(NotFiniteError):
        Ranker(fixed(a=1, b=bad)).rank(dataset({"ann": "a"}), 1)


@given(st.integers(1, 3000), st.integers(1, 12), st.integers(1, 2000), st.integers(0, 99))
def test_top_k_is_a_stable_sort(width, k, levels, seed):
    scores = torch.from_numpy(np.random.default_rng(seed).integers(-levels, levels, (3, width)) / 7)
    scores = scores.float().masked_fill(scores == 1, -torch.inf)
    assert top_k(scores, k).equal(scores.sort(dim=1, descending=True, stable=True).indices[:, :k])


def test_equal_scores_measure_at_chance():
    rng = np.random.default_rng(0)
    # The low ids, which also appear first, are the likely targets: neither order may leak.
    odds = np.linspace(2, 0.1, 1000) / np.linspace(2, 0.1, 1000).sum()
    histories = {
        f"u{user}": " ".join(f"i{n:04}" for n in [user % 1000, *rng.choice(1000, 3, p=odds)])
        for user in range(5000)
    }
    split = leave_one_out(dataset(histories), True)
    model = fit("popular", PopularConfig(), split.validation, Run()).model
    model.scores.zero_()
    judge = Judge(split.test)
    assert judge.lists(Ranker(model), 100, surprise=False)["recall_at_100"] == pytest.approx(
        0.1, abs=0.02
    )
    assert judge.sampled_lists(Ranker(model))["sampled_recall_at_10"] == pytest.approx(
        0.1, abs=0.02
    )


def test_popular_counts_users_lately_and_breaks_ties_by_all_time():
    data = dataset({"ann": "old old a a", "bob": "old x b -c", "cy": "b x -c a"})
    model = Popular(PopularConfig(days=2), data.users, data.items)
    model.count(data.histories)
    assert model.scores.tolist() == [2.5, 1.5, 0, 0.5, 0.5]  # a b c old x
