"""Serendipitous Personalized Ranking (Lu, Chen, Zhang, Yang and Yu, WI-IAT 2012)."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import ClickEstimator, Epoch, Epochs, Network, Scorer
from models.baselines.config import SPRConfig
from models.ctr.parts import ID_STD
from models.data.dataset import Entities
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.interests import shares_of
from models.layers import table

NEW_USER_CLICKS = 50


class Pairs(NamedTuple):
    users: Tensor  # [N]
    items: Tensor  # [N, 2] a click, and a non-click or an unseen item
    weights: Tensor  # [N]


class SPR(Network, ClickEstimator):
    """Pairwise matrix factorisation, where beating a popular item counts for more.

    A user who is new since training is the mean of the items that they clicked.
    """

    config: SPRConfig

    def __init__(self, config: SPRConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        self.user_table = table(len(users), config.width, ID_STD)
        self.item_table = table(len(items), config.width + 1, ID_STD)  # the last is the bias

    def batches(self, histories: Histories, exclude_seen: bool) -> Epochs:
        config = self.config
        clicks, non_clicks = histories.clicks, histories.where(~histories.clicked)
        popularity = np.bincount(clicks.distinct().items, minlength=len(self.items))
        worth = (popularity + 1.0) ** config.alpha
        worth /= worth.mean() * config.batch_events

        def pairs(events: np.ndarray, rng: np.random.Generator) -> Pairs:
            rows = clicks.rows[events]
            negatives = rng.integers(0, len(self.items), len(rows))
            drawn = rng.random(len(rows)) < config.non_click_share
            drawn &= non_clicks.lengths[rows] > 0
            starts, stops = non_clicks.offsets[rows[drawn]], non_clicks.offsets[rows[drawn] + 1]
            negatives[drawn] = non_clicks.items[rng.integers(starts, stops)]
            return Pairs(
                torch.from_numpy(clicks.users[rows]).long(),
                torch.from_numpy(np.stack([clicks.items[events], negatives], axis=1)),
                torch.from_numpy(worth[negatives] * ~clicks.has(rows, negatives)).float(),
            )

        def epoch(rng: np.random.Generator) -> Epoch:
            steps = -(-len(clicks.items) // config.batch_events)
            groups = np.array_split(rng.permutation(len(clicks.items)), steps)
            return steps, (pairs(group, rng) for group in groups)

        return epoch

    def loss(self, batch: Pairs) -> Tensor:
        users = F.pad(self.user_table(batch.users), (0, 1), value=1)
        better, worse = self.item_table(batch.items).unbind(1)
        return (F.softplus(((worse - better) * users).sum(dim=1)) * batch.weights).sum()

    def _users(self, histories: Histories) -> Tensor:
        users = torch.from_numpy(histories.users).long().to(self.device)
        items, mask = (
            torch.from_numpy(part).to(self.device)
            for part in histories.clicks.padded(NEW_USER_CLICKS)
        )
        vectors, new = self.user_table(users.clamp(min=0)), users == UNKNOWN
        clicked = self.item_table(items[new])[..., :-1]
        vectors[new] = (shares_of(mask[new])[:, None] @ clicked)[:, 0]
        return F.pad(vectors, (0, 1), value=1)

    def scorer(self) -> Scorer:
        def score(histories: Histories, candidates: Tensor | None) -> Tensor:
            if candidates is None:
                return self._users(histories) @ self.item_table.weight.T
            return (self.item_table(candidates) @ self._users(histories)[:, :, None])[:, :, 0]

        return score

    def click_logits(self, histories: Histories, first: np.ndarray, frozen: bool) -> np.ndarray:
        past, held_out = histories.between(0, first), histories.between(first, histories.lengths)
        users = self._users(past.where(past.items != UNKNOWN))[held_out.rows]
        scores = (users * self.item_table.weight[held_out.items]).sum(dim=1).cpu().numpy()
        return scores * (held_out.items != UNKNOWN)
