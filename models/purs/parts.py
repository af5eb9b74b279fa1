"""PURS's own parts. B: blocks, H: past events, D: dim."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.ctr.network import OUTPUTS
from models.ctr.parts import ID_STD
from models.data.dataset import Entities
from models.data.vocabulary import UNKNOWN
from models.layers import FeatureRows, mlp, table


class Embedder(nn.Module):
    """An id's vector plus the code of an autoencoder over its features; also the id's bias."""

    def __init__(self, entities: Entities, dim: int, feature_width: int | None) -> None:
        super().__init__()
        self.ids = table(len(entities), dim + OUTPUTS, ID_STD)
        self.features = FeatureRows(entities.features.first(feature_width))
        if self.features.dim:
            self.encoder = mlp(self.features.dim, 2 * dim, dim)
            self.decoder = mlp(dim, 2 * dim, self.features.dim)

    def forward(self, indexes: Tensor) -> tuple[Tensor, Tensor]:
        """[...] -> vectors [..., D] and biases [..., 2]; both are zero for UNKNOWN."""
        rows = indexes.clamp(min=0)
        known = (indexes != UNKNOWN)[..., None]
        if not self.features.dim:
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
        if not self.features.dim:
            return self.features.values.new_zeros(())
        features = self.features(indexes)
        return (self.decoder(self.encoder(features)) - features).square().sum(-1).mean()


class HistoryEncoder(nn.Module):
    """R_u: a bidirectional GRU, then self-attention from its final state."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.onward = nn.GRU(dim, dim, batch_first=True)
        self.backward = nn.GRU(dim, dim, batch_first=True)
        self.query = nn.Linear(2 * dim, 2 * dim, bias=False)
        self.value = nn.Linear(2 * dim, dim, bias=False)

    def forward(self, events: Tensor, mask: Tensor) -> Tensor:  # [B, H, D], [B, H] -> [B, D]
        # Reversing each row within its own length avoids packing, which needs lengths on the host.
        last = (mask.sum(dim=1, keepdim=True) - 1).clamp(min=0)
        reverse = (last - torch.arange(mask.shape[1], device=mask.device)).clamp(min=0)
        rows = torch.arange(len(events), device=events.device)[:, None]
        # CUDA's autocast would run a GRU in float16, in which our small gradients become zero.
        with torch.autocast(events.device.type, enabled=False):
            events = events.float()
            backward = self.backward(events[rows, reverse])[0][rows, reverse]
            states = torch.cat([self.onward(events)[0], backward], dim=-1)
        fit = self.query(states[rows, last]) @ states.mT * states.shape[-1] ** -0.5
        attention = fit.masked_fill(~mask[:, None], -1e4).softmax(dim=-1) * mask[:, None]
        return self.value(attention @ states)[:, 0]
