"""Shared layers. B: blocks, S: targets, C: candidates, K: past events, D: dim."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.ctr.batches import PADDING
from models.layers import Marker, mlp

ID_STD = 0.05
ACTIVATION_DIM = 8


def as_outputs(products: Tensor) -> Tensor:
    """Sum [..., D] into a utility and a non-click logit, which share half of the factors.

    The shared half learns what a user interacts with, and the other half what the user likes.
    """
    interaction, liking = (half.sum(dim=-1) for half in products.tensor_split(2, dim=-1))
    return torch.stack([interaction + liking, interaction], dim=-1)


class Labeller(nn.Module):
    """An event is its item's vector, scaled and shifted by its label; padding is zero."""

    def __init__(self, dim: int, marked: bool) -> None:
        super().__init__()
        self.marker = Marker(dim) if marked else None
        self.scale = nn.Parameter(torch.tensor([[0.0], [0.5], [1.0]]).repeat(1, dim))
        self.shift = nn.Parameter(torch.randn(3, dim) * 0.1)

    def forward(self, items: Tensor, labels: Tensor, marks: Tensor) -> Tensor:
        """[..., D], [...], [..., MARKS] -> [..., D]"""
        if self.marker is not None:
            items = self.marker(items, marks)
        # For three rows a product has a far cheaper gradient than a look-up.
        picks = F.one_hot(labels, 3).to(self.scale.dtype) * (labels != PADDING)[..., None]
        return torch.addcmul(picks @ self.shift, items, picks @ self.scale)


class LocalActivation(nn.Module):
    """sum_j a(E_u, E_j, E_i) E_j, with a's first layer applied to each input only once."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.user = nn.Linear(dim, ACTIVATION_DIM)
        self.event = nn.Linear(dim, ACTIVATION_DIM, bias=False)
        self.item = nn.Linear(dim, ACTIVATION_DIM, bias=False)
        self.weigh = nn.Linear(ACTIVATION_DIM, 1)

    def forward(self, users: Tensor, events: Tensor, items: Tensor) -> Tensor:
        """[B, D], [B, S, K, D] (zero where padded), [B, S, C, D] -> [B, S, C, D]"""
        context = self.user(users)[:, None, None] + self.event(events)
        # So few plain ReLUs can all die, and the unit with them.
        hidden = F.leaky_relu_(context[:, :, None] + self.item(items)[:, :, :, None], 0.1)
        weights = self.weigh(hidden)[..., 0] + items @ events.mT
        return weights / events.shape[2] @ events


class Head(nn.Module):
    """An MLP over [context ; pair], where many pairs share one context."""

    def __init__(self, context_dim: int, pair_dim: int, dim: int, outputs: int) -> None:
        super().__init__()
        self.context = nn.Linear(context_dim, dim)
        self.pair = nn.Linear(pair_dim, dim, bias=False)
        self.rest = mlp(dim, 2 * dim, outputs)

    def forward(self, context: Tensor, pairs: Tensor) -> Tensor:
        """[B, S or 1, any], [B, S, C, any] -> [B, S, C, outputs]"""
        return self.rest((self.context(context)[:, :, None] + self.pair(pairs)).relu_())
