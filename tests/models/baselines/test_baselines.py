from itertools import combinations

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from models.baselines.auralist import clustering, lda
from models.baselines.config import AuralistConfig, SPRConfig
from models.baselines.dpp import greedy_map
from models.baselines.field_networks import pairwise_products
from models.baselines.hom_lin import deviation
from models.baselines.spr import SPR
from models.layers import standard_scores
from tests.models.examples import (
    dataset,
    rings,
)


def test_the_factorisation_machine_sums_every_pair_of_fields_once():
    torch.manual_seed(0)
    user, item = torch.randn(1, 1, 4, 3), torch.randn(1, 1, 1, 2, 3)
    expected = sum(a * b for a, b in combinations([*user[0, 0], *item[0, 0, 0]], 2))
    torch.testing.assert_close(pairwise_products(user, item)[0, 0, 0], expected)


@pytest.mark.parametrize("theta", [0.1, 0.5, 0.9])
def test_dpp_picks_what_adds_most_to_the_determinant(theta):
    torch.manual_seed(0)
    scores, vectors = torch.randn(1, 12), F.normalize(torch.randn(1, 12, 8), dim=-1)
    relevance = standard_scores(scores, scores.isfinite())[0].double()
    quality = (theta / (2 * (1 - theta)) * relevance).exp()
    kernel = quality[:, None] * (1 + vectors[0] @ vectors[0].T) / 2 * quality
    chosen = []
    for _ in range(5):
        rest = [[*chosen, item] for item in range(12) if item not in chosen]
        chosen = max(rest, key=lambda items: kernel[items][:, items].logdet())
    assert greedy_map(scores, vectors, theta, 5).argsort(descending=True)[0, :5].tolist() == chosen


def test_dpp_fills_by_relevance_when_nothing_adds_to_the_determinant():
    scores = torch.tensor([[4.0, 3, 2, 1, -torch.inf]])
    vectors = torch.tensor([[[1.0, 0], [1, 0], [1, 0], [0, 1], [-1, 0]]])
    assert greedy_map(scores, vectors, 0.5, 4)[0, :4].argsort(descending=True).tolist() == [
        0,
        3,
        1,
        2,
    ]


def test_hom_lin_measures_from_the_usual_distance_within_the_history():
    history, mask = torch.tensor([[[1.0, 0], [0, 1], [9, 9]]]), torch.tensor([[True, True, False]])
    found = deviation(torch.tensor([[[1.0, 0], [-1, 0]]]), history, mask)
    assert found[0].tolist() == pytest.approx([2**0.5 / 2, 1 - 2**0.5 / 2], abs=1e-3)


def test_spr_weighs_a_pair_by_its_negative_and_never_uses_a_click_as_one():
    data = dataset({"ann": "a", "bob": "b", "cy": "b", "dee": "b -c"})
    model = SPR(SPRConfig(non_click_share=0.5), data.users, data.items)
    draw, rng, weights = model.batches(data.histories, True), np.random.default_rng(0), {}
    for _ in range(30):
        _, (batch,) = draw(rng)
        weights |= dict(zip(map(tuple, batch.items.tolist()), batch.weights.tolist(), strict=True))
    relative = {pair: weight / weights[0, 2] for pair, weight in weights.items()}
    expected = {(0, 0): 0, (0, 1): 2, (0, 2): 1, (1, 0): 2**0.5, (1, 1): 0, (1, 2): 1}
    assert relative == pytest.approx(expected)


def test_lda_gives_items_of_different_audiences_different_topics():
    torch.manual_seed(0)
    data = rings()
    topics = F.normalize(lda(data.histories, 60, AuralistConfig(topics=8)), dim=1)
    ring = np.array([id_[:2] for id_ in data.items.vocabulary.ids])
    same, alike = torch.from_numpy(ring[:, None] == ring), topics @ topics.T
    assert alike[same].mean() > 0.4
    assert alike[~same].mean() < 0.15


def test_an_item_inside_one_interest_is_clustered_and_a_bridge_is_not():
    history = torch.tensor([[[1.0, 0], [1, 0], [0, 1], [0, 1]]])
    items = F.normalize(torch.tensor([[[1.0, 0], [1, 1]]]), dim=-1)
    found = clustering(items, history, torch.ones(1, 4, dtype=torch.bool))
    assert found[0].tolist() == pytest.approx([1, 2 / 6])
