"""Fitting the blend's weights to what users went on to click. B: users, P: candidates."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.base import Candidates, Model
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import Window
from models.features.members import Member, members_of
from models.ranking.candidates import CandidateSelector
from models.ranking.config import MEMBERS, BlendConfig
from models.ranking.ranker import Blend
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from models.registry import BLEND

EARLIER_WEEKS = 3
# The pull towards the starting weights, in users' worth of evidence.
PRIOR_STRENGTH = 1.0
PARTS_PRIOR = torch.tensor([0.5, 0.0])


class Evidence(NamedTuple):
    features: Tensor  # [B, P, features]
    mask: Tensor  # [B, P]
    gains: Tensor  # [B, P] above 0 for what the user went on to click


@torch.no_grad()
def fit_weights(
    blend: Blend, members: Mapping[str, Model], validation: Window, max_users: int
) -> None:
    """First weigh the count features among themselves, and then their sum against the members.

    The first step also fits on earlier weeks, as one week overfits to a few popular items. The
    second cannot, because the members have trained on those weeks.
    """
    evaluator = Evaluator(validation, max_users)
    past = evaluator.past
    selector = CandidateSelector({**members, BLEND: blend}, Policy(1, validation.exclude_seen))
    batches = selector.select(BLEND, past, 1, selector.retrieve(past, [BLEND], 1))
    latest = _evidence(blend, members_of(blend, members), batches, evaluator)
    if not latest:
        return
    evidence, window = list(latest), validation
    for _ in range(EARLIER_WEEKS if validation.start_time is not None else 0):
        window = window.earlier(7)
        if len(window.rows) and window.before.histories.clicked.any():
            evidence += _count_evidence(blend.config, Evaluator(window, max_users))
    each_alone, weights, first = torch.eye(len(blend.names)), blend.weight_vector(), len(MEMBERS)
    counted = _likeliest(evidence, each_alone[first:], weights[first:])
    # The members hold popularity too, so the trends stay free to make room for them.
    trends = each_alone[[name.startswith("trend") for name in blend.names]].mean(dim=0)
    parts = torch.cat([each_alone[:first], counted[None], trends[None]])
    blend.set_weights(_likeliest(latest, parts, torch.cat([weights[:first], PARTS_PRIOR])))


def _count_evidence(config: BlendConfig, evaluator: Evaluator) -> list[Evidence]:
    """The evidence of a blend with no members, as it would have stood at the window's start."""
    data = evaluator.window.before.continuing()
    blend = Blend(config, data.users, data.items)
    blend.count(data.histories)
    policy = Policy(config.candidates + config.trending, evaluator.window.exclude_seen)
    alone, past = Recommender({BLEND: blend}, policy), evaluator.past
    items = alone.selector.merged(BLEND, past, alone.lists(past, [BLEND]).values())
    return _evidence(blend, {}, alone.selector.scored(BLEND, past, items, depth=1), evaluator)


def _evidence(
    blend: Blend, members: Mapping[str, Member], batches: Iterable[Candidates], evaluator: Evaluator
) -> list[Evidence]:
    truth, found = evaluator.truth, []
    in_data = blend.items.map_to(evaluator.past.items.vocabulary)
    for batch in batches:
        hits = truth.has(batch.rows[:, None], in_data[batch.items.numpy()]) & batch.mask.numpy()
        # A hit counts as it does in NDCG: less, the more a user clicked.
        gains = torch.from_numpy(hits / np.sqrt(truth.lengths[batch.rows, None]))
        if (useful := hits.any(axis=1)).any():
            features = blend.features(batch, members)
            found.append(Evidence(features[useful], batch.mask[useful], gains[useful]))
    return found


@torch.enable_grad()
def _likeliest(evidence: list[Evidence], parts: Tensor, prior: Tensor) -> Tensor:
    """The mix of `parts` [N, features] that is likeliest under a softmax: a convex problem."""
    batches = [((features @ parts.T).double(), mask, gains) for features, mask, gains in evidence]
    users, mix = sum(len(each.mask) for each in evidence), prior.double().requires_grad_()
    optimiser = torch.optim.LBFGS([mix], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = PRIOR_STRENGTH * (mix - prior).square().sum()
        for features, mask, gains in batches:
            chances = (features @ mix).masked_fill(~mask, -1e4).log_softmax(dim=1)
            total = total - (gains * chances).sum()
        (total / users).backward()
        return total / users

    optimiser.step(loss)
    return mix.detach().float() @ parts
