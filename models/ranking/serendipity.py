"""The re-ranker that trades accuracy for surprise, rank by rank. B: users, P: candidates."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import Candidates
from models.data.histories import pair_keys
from models.features.members import Member
from models.ranking.ranker import Blend
from models.ranking.rules import Policy

# The chance of a click that a `serendipity` of 1 pays for one unit of unexpectedness.
PRICE = 0.01
# A far item is less of a pleasant surprise if everybody knows of it, or if those who do dislike it.
POPULARITY, DISLIKE = 0.1, 0.2
# Some items are far from everybody, and would be everybody's surprise without a little chance.
DITHER = 0.3
PASSED_OVER = 1e4


def rerank_for_surprise(
    candidates: Candidates, blend: Blend, purs: Member, policy: Policy
) -> Tensor:
    """New scores [B, P] that favour items far from the user's interests, by PURS's distance."""
    popularity = F.softplus(blend.popularity.trends[candidates.items, -1])
    dislike = blend.popularity.click_share[candidates.items].clamp(max=0)
    surprise = purs.unexp(candidates) - POPULARITY * popularity + DISLIKE * dislike
    surprise = policy.serendipity * (surprise + dither(candidates))
    return with_surprises(candidates.scores, candidates.mask, surprise, policy.k)


def dither(candidates: Candidates) -> Tensor:
    """Uniform up to DITHER, and fixed by the user, the size of their history and the item."""
    histories = candidates.histories
    users = pair_keys(histories.lengths, histories.users).view(np.uint64)
    bits = _mixed(_mixed(users)[:, None] + candidates.items.numpy().astype(np.uint64))
    return torch.from_numpy(bits / 2.0**64 * DITHER).float()


def _mixed(bits: np.ndarray) -> np.ndarray:
    for _ in range(2):
        bits = (bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits


def with_surprises(scores: Tensor, mask: Tensor, surprise: Tensor, k: int) -> Tensor:
    """The same scores [B, P], with all but the K chosen items put last.

    A position goes to the item with the most expected gain plus surprise. Gain is discounted by
    rank and surprise is not, so the least predictable users' last positions give way first.
    """
    chances = scores.masked_fill(~mask, -torch.inf).softmax(dim=1).nan_to_num()
    chosen, rows = ~mask, torch.arange(len(scores))
    for position in range(min(k, scores.shape[1])):
        worth = chances / math.log2(position + 2) + PRICE * surprise
        chosen[rows, worth.masked_fill(chosen, -torch.inf).argmax(dim=1)] = True
    return scores - PASSED_OVER * ~chosen
