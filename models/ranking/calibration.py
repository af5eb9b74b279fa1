"""From the blend's scores to the chance of a click within the horizon. B: users, P: candidates.

That chance is the chance that the user clicks anything, times the item's if they do. Neither
changes the order of a user's items.
"""

import torch
from torch import Tensor, nn

from models.features.activity import ACTIVITY
from models.ranking.stored import Weights

OF_USER = ("base", *ACTIVITY)
UNFITTED_RETURN = 0.5  # the chance that a user clicks anything, where the log is too young to say


def of_user(activity: Tensor) -> Tensor:  # [B, ACTIVITY] -> [B, OF_USER]
    return nn.functional.pad(activity, (1, 0), value=1)


def log_shares(scores: Tensor, mask: Tensor) -> Tensor:  # -> [B, P]
    return scores.masked_fill(~mask, -1e9).log_softmax(dim=1)


class Calibration(nn.Module):
    slope: Tensor  # 0 until it is fitted, which takes a hit in the validation window

    def __init__(self) -> None:
        super().__init__()
        self.returns, self.appetite = (Weights(dict.fromkeys(OF_USER, 0)) for _ in range(2))
        self.register_buffer("slope", torch.zeros(()))

    def normalisers(self, scores: Tensor, mask: Tensor) -> Tensor:  # -> [B, 1]
        return self.slope * scores.masked_fill(~mask, -1e9).logsumexp(dim=1, keepdim=True)

    def log_odds(self, scores: Tensor, mask: Tensor, activity: Tensor) -> Tensor:
        """Of a click on each candidate, if the user clicks anything. Unfitted, the scores."""
        if not self.slope:
            return scores
        return self.slope * log_shares(scores, mask) + self.appetite(of_user(activity))[:, None]

    def chances(self, log_odds: Tensor, mask: Tensor, activity: Tensor) -> Tensor:
        """[B, P] from 0 to 1. Unfitted, a user who comes back is taken to click one candidate."""
        if not self.slope:
            return UNFITTED_RETURN * log_shares(log_odds, mask).exp()
        return log_odds.sigmoid() * self.returns(of_user(activity)).sigmoid()[:, None]
