"""HOM-LIN (Adamopoulos and Tuzhilin, ACM TIST 2014). B: users, H: past events, D: dim."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.baselines.field_networks import DeepFM
from models.baselines.fields import Context
from models.ctr.batches import PADDING, Batch
from models.ctr.config import CTRConfig
from models.ctr.network import OUTPUTS
from models.data.dataset import Entities
from models.interests import distances, shares_of


class HOMLIN(DeepFM):
    """q * r - lambda * |delta - delta*|, where r is DeepFM's, and is trained on its own."""

    def __init__(self, config: CTRConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        self.q = nn.Parameter(torch.ones(()))
        self.lambda_ = nn.Parameter(torch.zeros(OUTPUTS))

    def logits(self, state: Context, candidates: Tensor) -> Tensor:
        return self._utility(super().logits(state, candidates), state, candidates)

    def loss(self, batch: Batch) -> Tensor:
        state = self.read(batch.past)
        r = super().logits(state, batch.candidates)
        utility = self._utility(r.detach(), state, batch.candidates)
        return self.label_loss(batch, r) + self.label_loss(batch, utility)

    def _utility(self, r: Tensor, state: Context, candidates: Tensor) -> Tensor:
        with torch.no_grad():
            items, history = map(self.item_fields.summed, (candidates.flatten(1), state.past.items))
            off = deviation(items, history, state.past.labels != PADDING).view(candidates.shape)
        return self.q * r - self.lambda_ * off[..., None]


def deviation(items: Tensor, history: Tensor, mask: Tensor) -> Tensor:
    """|delta - delta*| on the unit sphere: [B, C, D], [B, H, D], [B, H] -> [B, C].

    delta is an item's mean distance to the history, and delta* its mean over the history's own
    items, each measured against the others.
    """
    items, history = F.normalize(items, dim=-1), F.normalize(history, dim=-1)
    delta = (distances(items, history) * shares_of(mask)[:, None]).sum(dim=2)
    pairs = (mask[:, :, None] & mask[:, None]).triu(1).flatten(1)
    usual = (distances(history, history).flatten(1) * shares_of(pairs)).sum(dim=1, keepdim=True)
    return (delta - usual).abs() * pairs.any(dim=1, keepdim=True)
