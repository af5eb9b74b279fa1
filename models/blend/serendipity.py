"""Trading accuracy for surprise, one place of the list at a time. B: users, P: pooled items."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

# The chance of a click that a `serendipity` of 1 pays for one unit of unexpectedness.
PRICE = 0.01
# A far item is less of a pleasant surprise if everybody knows of it, or if those who do dislike it.
FAME, DISLIKE = 0.1, 0.2
PASSED_OVER = 1e4


def pleasant(unexp: Tensor, log_users: Tensor, log_click_share: Tensor) -> Tensor:
    return unexp - FAME * F.softplus(log_users) + DISLIKE * log_click_share.clamp(max=0)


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
