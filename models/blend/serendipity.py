"""Trading accuracy for surprise, one place of the list at a time. B: users, P: pooled items."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import Pool
from models.data.histories import pair_keys

# The chance of a click that a `serendipity` of 1 pays for one unit of unexpectedness.
PRICE = 0.01
# A far item is less of a pleasant surprise if everybody knows of it, or if those who do dislike it.
FAME, DISLIKE = 0.1, 0.2
# Some items are far from everybody, and would be everybody's surprise without a little chance.
DITHER = 0.3
PASSED_OVER = 1e4


def pleasant(unexp: Tensor, log_users: Tensor, log_click_share: Tensor) -> Tensor:
    return unexp - FAME * F.softplus(log_users) + DISLIKE * log_click_share.clamp(max=0)


def dither(pool: Pool) -> Tensor:
    """Uniform up to DITHER, and fixed by the user, the size of their history and the item."""
    histories = pool.histories
    users = pair_keys(histories.lengths, histories.users).view(np.uint64)
    bits = _mixed(_mixed(users)[:, None] + pool.items.numpy().astype(np.uint64))
    return torch.from_numpy(bits / 2.0**64 * DITHER).float()


def _mixed(bits: np.ndarray) -> np.ndarray:
    for _ in range(2):
        bits = (bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits


def with_surprises(scores: Tensor, real: Tensor, surprise: Tensor, k: int) -> Tensor:
    """The same scores [B, P], with all but the K chosen items put last.

    A place goes to the item with the most expected gain plus surprise. Gain is discounted by
    rank and surprise is not, so the last places of the least predictable users give way first.
    """
    chances = scores.masked_fill(~real, -torch.inf).softmax(dim=1).nan_to_num()
    chosen, rows = ~real, torch.arange(len(scores))
    for place in range(min(k, scores.shape[1])):
        worth = chances / math.log2(place + 2) + PRICE * surprise
        chosen[rows, worth.masked_fill(chosen, -torch.inf).argmax(dim=1)] = True
    return scores - PASSED_OVER * ~chosen
