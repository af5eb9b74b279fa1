"""Wide & Deep (Cheng et al., DLRS 2016)."""

import torch
from torch import Tensor, nn

from models.baselines.fields import ITEM_FIELDS, USER_FIELDS, Context, FieldNetwork
from models.clicks.batches import PADDING
from models.clicks.config import ClickConfig
from models.clicks.network import OUTPUTS
from models.clicks.parts import Head
from models.data.dataset import Entities
from models.data.vocabulary import UNKNOWN

BUCKETS, SCRAMBLE = 1_000_003, 2_654_435_761  # both prime


class WideDeep(FieldNetwork[ClickConfig]):
    """An MLP, plus a linear model on two crosses.

    One is each recent event with the candidate, hashed; the other user with item features.
    """

    def __init__(self, config: ClickConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        width = config.width
        self.deep = Head(USER_FIELDS * width, ITEM_FIELDS * width, width, OUTPUTS)
        self.event_crosses = nn.Parameter(torch.zeros(BUCKETS, OUTPUTS))
        tokens = len(users.features.names), len(items.features.names)
        self.feature_crosses = nn.Parameter(torch.zeros(*tokens, OUTPUTS))

    def logits(self, state: Context, candidates: Tensor) -> Tensor:
        fields, weights = self.item_fields(candidates)
        crosses = self._events(state, candidates) + self._features(state, candidates)
        wide = state.weights + weights + crosses * (candidates != UNKNOWN)[..., None]
        return wide + self.deep(state.fields.flatten(-2), fields.flatten(-2))

    def _events(self, state: Context, candidates: Tensor) -> Tensor:
        labels = state.past.recent_labels
        events = (state.past.recent_items * 3 + labels) * SCRAMBLE % BUCKETS
        buckets = (events[:, :, None] + candidates[..., None]) % BUCKETS  # [B, S, C, K]
        weights = self.event_crosses.index_select(0, buckets.flatten()).unflatten(0, buckets.shape)
        return (weights * (labels != PADDING)[:, :, None, :, None]).mean(dim=3)

    def _features(self, state: Context, candidates: Tensor) -> Tensor:
        users = state.past.users
        user = self.user_fields.features(users.clamp(min=0)) * (users != UNKNOWN)[:, None]
        by_item_token = torch.einsum("bu,uio->bio", user, self.feature_crosses)
        return self.item_fields.features(candidates.clamp(min=0)) @ by_item_token[:, None]
