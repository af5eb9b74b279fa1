"""The blend's weights, from what users went on to click. B: users, P: pool, S: signals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.blend.config import MEMBERS
from models.blend.model import SIGNALS, Blend
from models.data.vocabulary import Vocabulary
from models.evaluation.measure import Judge
from models.evaluation.splits import Window
from models.ranking import Ranker

EARLIER_WEEKS = 3
# The pull towards the starting weights, in users' worth of evidence.
PRIOR_STRENGTH = 1.0
PARTS_PRIOR = torch.tensor([0.5, 0.0])


class Evidence(NamedTuple):
    signals: Tensor  # [B, P, S]
    real: Tensor  # [B, P]
    gains: Tensor  # [B, P] above 0 for what the user went on to click


@torch.no_grad()
def fit_weights(ranker: Ranker, validation: Window, max_users: int) -> None:
    """First weigh the counted signals among themselves, and then their sum against the members.

    A week's clicks follow the luck of a few hits, which many weights would fit. Counting is cheap
    to redo, so the first step also looks at earlier weeks; the members have trained on those.
    """
    blend = ranker.model
    assert isinstance(blend, Blend)
    latest = _evidence(ranker, Judge(validation, max_users))
    if not latest:
        return
    evidence, window = list(latest), validation
    for _ in range(EARLIER_WEEKS if validation.start_time is not None else 0):
        window = window.earlier(7)
        if len(window.rows) and window.before.histories.clicked.any():
            evidence += _evidence(_counted_before(window, ranker), Judge(window, max_users))
    each_alone, members = torch.eye(len(SIGNALS)), len(MEMBERS)
    counted = _likeliest(evidence, each_alone[members:], blend.weights[members:])
    # The members hold popularity too, so the trends stay free to make room for them.
    trends = each_alone[[name.startswith("trend") for name in SIGNALS]].mean(dim=0)
    parts = torch.cat([each_alone[:members], counted[None], trends[None]])
    prior = torch.cat([blend.weights[:members], PARTS_PRIOR])
    blend.weights.copy_(_likeliest(latest, parts, prior))


def _counted_before(window: Window, ranker: Ranker) -> Ranker:
    """A blend with no members, as it would have stood at the window's start."""
    data = window.before.grown_from(Vocabulary(), Vocabulary())
    blend = Blend(ranker.model.config, data.users, data.items)
    blend.count(data.histories)
    trending = blend.config.candidates + blend.config.trending
    return replace(ranker, model=blend, shortlist=((blend, trending),))


def _evidence(ranker: Ranker, judge: Judge) -> list[Evidence]:
    blend, found = ranker.model, []
    assert isinstance(blend, Blend)
    in_data = blend.items.map_to(judge.past.items.vocabulary)
    for pool in ranker.pools(judge.past, k=1):
        hits = judge.truth.has(pool.rows[:, None], in_data[pool.items.numpy()]) & pool.real.numpy()
        # A hit counts as it does in NDCG: less, the more a user clicked.
        gains = torch.from_numpy(hits / np.sqrt(judge.truth.lengths[pool.rows, None]))
        if (useful := hits.any(axis=1)).any():
            found.append(Evidence(blend.signals(pool)[useful], pool.real[useful], gains[useful]))
    return found


@torch.enable_grad()
def _likeliest(evidence: list[Evidence], parts: Tensor, prior: Tensor) -> Tensor:
    """The mix of `parts` [N, S] that is likeliest under a softmax over each user's pool.

    The problem is convex.
    """
    batches = [((signals @ parts.T).double(), real, gains) for signals, real, gains in evidence]
    users, mix = sum(len(each.real) for each in evidence), prior.double().requires_grad_()
    optimiser = torch.optim.LBFGS([mix], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = PRIOR_STRENGTH * (mix - prior).square().sum()
        for signals, real, gains in batches:
            chances = (signals @ mix).masked_fill(~real, -1e4).log_softmax(dim=1)
            total = total - (gains * chances).sum()
        (total / users).backward()
        return total / users

    optimiser.step(loss)
    return mix.detach().float() @ parts
