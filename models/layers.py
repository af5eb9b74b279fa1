"""Building blocks that the networks share."""

import math
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.data.features import Features
from models.data.histories import MARKS

# Above this many weights, updating a whole table costs more than updating the rows in use.
LARGE_TABLE = 4_000_000
ITEMS_AT_ONCE = 1 << 16
SHIFT_RATE = 0.1  # item vectors are small beside a scale of 1


def table(rows: int, dim: int, std: float, all_rows_used: bool = False) -> nn.Embedding:
    sparse = rows * dim > LARGE_TABLE and not all_rows_used
    return nn.Embedding(rows, dim, sparse=sparse, _weight=torch.randn(rows, dim).mul_(std))


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout; on a CPU the mask is cut from raw random bytes, which is several times faster."""
    if not training or not rate:
        return values
    if values.device.type != "cpu":
        return F.dropout(values, rate)
    words = torch.empty(math.ceil(values.numel() / 8), dtype=torch.int64).random_(-(2**63), None)
    noise = words.numpy().view(np.uint8)[: values.numel()]
    cut = round(rate * 256)
    kept = torch.from_numpy((noise >= cut).view(np.uint8)).view(values.shape)
    return values * kept.to(values.dtype).mul_(256 / (256 - cut))


def mlp(*dims: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(dims):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


class Marker(nn.Module):
    """Scales and shifts an event's vector by its marks, such as a non-click's."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.effects = nn.Parameter(torch.zeros(MARKS, 2 * dim))

    def forward(self, vectors: Tensor, marks: Tensor) -> Tensor:  # [..., D], [..., MARKS]
        scale, shift = (marks @ self.effects).chunk(2, dim=-1)
        return torch.addcmul(vectors + SHIFT_RATE * shift, vectors, scale)


def standard_scores(values: Tensor, mask: Tensor) -> Tensor:
    """Each row's values less their mean, over their spread; 0 outside `mask`, or if all equal."""
    count = mask.sum(dim=-1, keepdim=True).clamp(min=1)
    centred = torch.where(mask, values - values.where(mask, 0).sum(-1, keepdim=True) / count, 0)
    return centred / (centred.square().sum(-1, keepdim=True) / count).sqrt().clamp(min=1e-3)


class FeatureRows(nn.Module):
    """Features on the model's device."""

    tokens: Tensor
    values: Tensor

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.dim = len(features.names)
        self.register_buffer("tokens", torch.tensor(features.tokens).long(), persistent=False)
        self.register_buffer("values", torch.tensor(features.values), persistent=False)

    def forward(self, indexes: Tensor) -> Tensor:  # [...] -> [..., dim]
        rows = self.values.new_zeros(*indexes.shape, self.dim)
        return rows.scatter_add_(-1, self.tokens[indexes], self.values[indexes])

    def embedded(self, indexes: Tensor, vectors: Tensor) -> Tensor:
        """[...], [dim, D] -> [..., D]: the same as `self(indexes) @ vectors`, for any `dim`."""
        picked = F.embedding(self.tokens[indexes], vectors)
        return (picked * self.values[indexes, :, None]).sum(dim=-2)
