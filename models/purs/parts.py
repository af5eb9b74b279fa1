"""PURS's parts. B: blocks, S: targets, C: candidates, H and K: past events, D: width."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.data.dataset import Entities
from models.data.vocabulary import UNKNOWN
from models.layers import FeatureRows, mlp, table

ID_STD = 0.05
ACTIVATION_WIDTH = 8


class Embedder(nn.Module):
    """An id's vector plus the code of an autoencoder over its features; also the id's bias."""

    def __init__(self, entities: Entities, width: int) -> None:
        super().__init__()
        self.ids = table(len(entities), width + 1, ID_STD)
        self.features = FeatureRows(entities.features)
        if self.features.width:
            self.encoder = mlp(self.features.width, 2 * width, width)
            self.decoder = mlp(width, 2 * width, self.features.width)

    def forward(self, indexes: Tensor) -> tuple[Tensor, Tensor]:
        """[...] -> vectors [..., D] and biases [...]; both are zero for UNKNOWN."""
        rows = indexes.clamp(min=0)
        known = (indexes != UNKNOWN)[..., None]
        if not self.features.width:
            joined = self.ids(rows)
        elif self.ids.num_embeddings < rows.numel():  # cheaper to encode every id once
            every = torch.arange(self.ids.num_embeddings, device=rows.device)
            joined = F.embedding(rows, self._joined(every))
        else:
            joined = self._joined(rows)
        joined = joined * known
        return joined[..., :-1], joined[..., -1]

    def _joined(self, rows: Tensor) -> Tensor:
        return self.ids(rows) + F.pad(self.encoder(self.features(rows)), (0, 1))

    def reconstruction_error(self, indexes: Tensor) -> Tensor:
        if not self.features.width:
            return self.features.values.new_zeros(())
        features = self.features(indexes)
        return (self.decoder(self.encoder(features)) - features).square().sum(-1).mean()


class HistoryEncoder(nn.Module):
    """R_u: a bidirectional GRU, then self-attention from its final state."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.onward = nn.GRU(width, width, batch_first=True)
        self.backward = nn.GRU(width, width, batch_first=True)
        self.query = nn.Linear(2 * width, 2 * width, bias=False)
        self.value = nn.Linear(2 * width, width, bias=False)

    def forward(self, events: Tensor, real: Tensor) -> Tensor:  # [B, H, D], [B, H] -> [B, D]
        # Reversing each row within its own length avoids packing, which needs lengths on the host.
        last = (real.sum(dim=1, keepdim=True) - 1).clamp(min=0)
        mirror = (last - torch.arange(real.shape[1], device=real.device)).clamp(min=0)
        rows = torch.arange(len(events), device=events.device)[:, None]
        backward = self.backward(events[rows, mirror])[0][rows, mirror]
        states = torch.cat([self.onward(events)[0], backward], dim=-1)
        fit = self.query(states[rows, last]) @ states.mT * states.shape[-1] ** -0.5
        attention = fit.masked_fill(~real[:, None], -1e4).softmax(dim=-1) * real[:, None]
        return self.value(attention @ states)[:, 0]


class LocalActivation(nn.Module):
    """sum_j a(E_u, E_j, E_i) E_j, with a's first layer applied to each input only once."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.user = nn.Linear(width, ACTIVATION_WIDTH)
        self.event = nn.Linear(width, ACTIVATION_WIDTH, bias=False)
        self.item = nn.Linear(width, ACTIVATION_WIDTH, bias=False)
        self.weigh = nn.Linear(ACTIVATION_WIDTH, 1)

    def forward(self, users: Tensor, events: Tensor, items: Tensor) -> Tensor:
        """[B, D], [B, S, K, D] (zero where padded), [B, S, C, D] -> [B, S, C, D]"""
        context = self.user(users)[:, None, None] + self.event(events)
        hidden = (context[:, :, None] + self.item(items)[:, :, :, None]).relu()
        weights = self.weigh(hidden)[..., 0] + items @ events.mT
        return weights @ events / events.shape[2]


class Head(nn.Module):
    """An MLP over [context ; pair], where many pairs share one context."""

    def __init__(self, context_width: int, pair_width: int, width: int, outputs: int) -> None:
        super().__init__()
        self.context = nn.Linear(context_width, width)
        self.pair = nn.Linear(pair_width, width, bias=False)
        self.rest = mlp(width, 2 * width, outputs)

    def forward(self, context: Tensor, pairs: Tensor) -> Tensor:
        """[B, S or 1, any], [B, S, C, any] -> [B, S, C, outputs]"""
        return self.rest((self.context(context)[:, :, None] + self.pair(pairs)).relu())
