"""The inputs of DIN, DeepFM, Wide & Deep and PNN: all that PURS sees, as embedded fields.

B: blocks, S: targets, C: candidates, K: recent events, D: dim.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.ctr.batches import PADDING, Past
from models.ctr.config import CTRConfig
from models.ctr.network import OUTPUTS, CTRNetwork
from models.ctr.parts import ID_STD, Labeller
from models.data.dataset import Entities
from models.data.vocabulary import UNKNOWN
from models.interests import shares_of
from models.layers import FeatureRows, dropout, table

USER_FIELDS, ITEM_FIELDS = 4, 2


class Fields(nn.Module):
    """An entity's two fields, its id and its features, and their first-order weights."""

    def __init__(self, entities: Entities, dim: int, feature_width: int | None) -> None:
        super().__init__()
        self.ids = table(len(entities), dim + OUTPUTS, ID_STD)
        self.features = FeatureRows(entities.features.first(feature_width))
        self.tokens = nn.Parameter(torch.randn(self.features.dim, dim + OUTPUTS) * ID_STD)

    def forward(self, indexes: Tensor) -> tuple[Tensor, Tensor]:
        """[...] -> vectors [..., 2, D] and weights [..., 2]; both are zero for UNKNOWN."""
        fields = self._look_up(indexes, summed=False)
        return fields[..., :-OUTPUTS], fields[..., -OUTPUTS:].sum(dim=-2)

    def summed(self, indexes: Tensor) -> Tensor:  # [...] -> [..., D]
        return self._look_up(indexes, summed=True)[..., 0, :-OUTPUTS]

    def _look_up(self, indexes: Tensor, summed: bool) -> Tensor:
        rows = indexes.clamp(min=0)
        once = self.ids.num_embeddings < rows.numel()  # cheaper to embed every id once
        some = torch.arange(self.ids.num_embeddings, device=rows.device) if once else rows
        ids, features = self.ids(some), self.features(some) @ self.tokens
        fields = ids + features if summed else torch.cat([ids, features], dim=-1)
        fields = (F.embedding(rows, fields) if once else fields) * (indexes != UNKNOWN)[..., None]
        return fields.unflatten(-1, (-1, self.ids.embedding_dim))


class Context(NamedTuple):
    past: Past
    fields: Tensor  # [B, S, 4, D] the user's id and features, their history, their recent events
    weights: Tensor  # [B, 1, 1, 2] the user's first-order weights
    recent: Tensor  # [B, S, K, D]


class FieldNetwork(CTRNetwork):
    def __init__(self, config: CTRConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        self.user_fields = Fields(users, config.width, config.feature_width)
        self.item_fields = Fields(items, config.width, config.feature_width)
        self.label = Labeller(config.width, config.event_marks)

    def read(self, past: Past) -> Context:
        user, weights = self.user_fields(past.users)
        events = self.label(self.item_fields.summed(past.items), past.labels, past.marks)
        history = shares_of(past.labels != PADDING)[:, None] @ events
        span = self.item_fields.summed(past.span_items)
        recent = past.by_target(self.label(span, past.span_labels, past.span_marks))
        shared = torch.cat([user, history], dim=1)[:, None].expand(-1, recent.shape[1], -1, -1)
        fields = torch.cat([shared, recent.mean(dim=2, keepdim=True)], dim=2)
        fields = dropout(fields, self.config.dropout, self.training)
        return Context(past, fields, weights[:, None, None], recent)
