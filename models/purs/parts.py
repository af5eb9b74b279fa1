"""PURS's own parts. B: blocks, H: past events, D: width."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.clicks.network import OUTPUTS
from models.clicks.parts import ID_STD
from models.data.dataset import Entities
from models.data.vocabulary import UNKNOWN
from models.layers import FeatureRows, mlp, table


class Embedder(nn.Module):
    """An id's vector plus the code of an autoencoder over its features; also the id's bias."""

    def __init__(self, entities: Entities, width: int) -> None:
        super().__init__()
        self.ids = table(len(entities), width + OUTPUTS, ID_STD)
        self.features = FeatureRows(entities.features)
        if self.features.width:
            self.encoder = mlp(self.features.width, 2 * width, width)
            self.decoder = mlp(width, 2 * width, self.features.width)

    def forward(self, indexes: Tensor) -> tuple[Tensor, Tensor]:
        """[...] -> vectors [..., D] and biases [..., 2]; both are zero for UNKNOWN."""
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
        return joined[..., :-OUTPUTS], joined[..., -OUTPUTS:]

    def vectors(self, *indexes: Tensor) -> list[Tensor]:
        """The vectors for several tensors of indexes, in one look-up."""
        found = self(torch.cat([each.flatten() for each in indexes]))[0]
        parts = found.split([each.numel() for each in indexes])
        return [part.unflatten(0, each.shape) for part, each in zip(parts, indexes, strict=True)]

    def _joined(self, rows: Tensor) -> Tensor:
        return self.ids(rows) + F.pad(self.encoder(self.features(rows)), (0, OUTPUTS))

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
