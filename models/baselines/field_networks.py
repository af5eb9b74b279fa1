"""Four click-through rate networks, which differ only in how they combine the same fields."""

import torch
from torch import Tensor, nn

from models.baselines.fields import ITEM_FIELDS, USER_FIELDS, Context, FieldNetwork
from models.ctr.batches import PADDING
from models.ctr.config import CTRConfig
from models.ctr.network import OUTPUTS
from models.ctr.parts import Head, LocalActivation, as_outputs
from models.data.dataset import Entities
from models.data.vocabulary import UNKNOWN

BUCKETS, SCRAMBLE = 1_000_003, 2_654_435_761  # both prime


class DIN(FieldNetwork):
    """Deep Interest Network (Zhou et al., KDD 2018): recent events pooled against the candidate."""

    def __init__(self, config: CTRConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        dim = config.width
        self.attend = LocalActivation(dim)
        self.deep = Head(USER_FIELDS * dim, (ITEM_FIELDS + 2) * dim, dim, OUTPUTS)

    def logits(self, state: Context, candidates: Tensor) -> Tensor:
        fields, weights = self.item_fields(candidates)
        items = fields.sum(dim=-2)
        interest = self.attend(state.fields[:, 0, 0], state.recent, items)
        pairs = torch.cat([fields.flatten(-2), interest, interest * items], dim=-1)
        return state.weights + weights + self.deep(state.fields.flatten(-2), pairs)


class DeepFM(FieldNetwork):
    """A factorisation machine and an MLP on the same embeddings (Guo et al., IJCAI 2017)."""

    def __init__(self, config: CTRConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        dim = config.width
        self.deep = Head(USER_FIELDS * dim, ITEM_FIELDS * dim, dim, OUTPUTS)

    def logits(self, state: Context, candidates: Tensor) -> Tensor:
        fields, weights = self.item_fields(candidates)
        machine = state.weights + weights + as_outputs(pairwise_products(state.fields, fields))
        return machine + self.deep(state.fields.flatten(-2), fields.flatten(-2))


def pairwise_products(user: Tensor, item: Tensor) -> Tensor:
    """The sum over all pairs of fields: [B, S, any, D], [B, S, C, 2, D] -> [B, S, C, D]."""
    total, (ids, features) = user.sum(dim=2), item.unbind(-2)
    among_user = (total.square() - user.square().sum(dim=2)) / 2
    return among_user[:, :, None] + total[:, :, None] * (ids + features) + ids * features


class WideDeep(FieldNetwork):
    """An MLP, plus a linear model on two crosses (Cheng et al., DLRS 2016).

    One is each recent event with the candidate, hashed; the other user with item features.
    """

    def __init__(self, config: CTRConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        dim = config.width
        self.deep = Head(USER_FIELDS * dim, ITEM_FIELDS * dim, dim, OUTPUTS)
        self.event_crosses = nn.Parameter(torch.zeros(BUCKETS, OUTPUTS))
        tokens = self.user_fields.features.dim, self.item_fields.features.dim
        self.feature_crosses = nn.Parameter(torch.zeros(*tokens, OUTPUTS))

    def logits(self, state: Context, candidates: Tensor) -> Tensor:
        fields, weights = self.item_fields(candidates)
        crosses = self._events(state, candidates) + self._features(state, candidates)
        wide = state.weights + weights + crosses * (candidates != UNKNOWN)[..., None]
        return wide + self.deep(state.fields.flatten(-2), fields.flatten(-2))

    def _events(self, state: Context, candidates: Tensor) -> Tensor:
        items, labels = map(state.past.by_target, (state.past.span_items, state.past.span_labels))
        events = (items * 3 + labels) * SCRAMBLE % BUCKETS
        buckets = (events[:, :, None] + candidates[..., None]) % BUCKETS  # [B, S, C, K]
        weights = self.event_crosses.index_select(0, buckets.flatten()).unflatten(0, buckets.shape)
        return (weights * (labels != PADDING)[:, :, None, :, None]).mean(dim=3)

    def _features(self, state: Context, candidates: Tensor) -> Tensor:
        users = state.past.users
        user = self.user_fields.features(users.clamp(min=0)) * (users != UNKNOWN)[:, None]
        by_item_token = torch.einsum("bu,uio->bio", user, self.feature_crosses)
        return self.item_fields.features(candidates.clamp(min=0)) @ by_item_token[:, None]


class PNN(FieldNetwork):
    """An MLP over the fields and their pairwise inner products (Qu et al., ICDM 2016)."""

    def __init__(self, config: CTRConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        dim = config.width
        user_inputs = USER_FIELDS * dim + USER_FIELDS * (USER_FIELDS - 1) // 2
        self.deep = Head(user_inputs, ITEM_FIELDS * (dim + USER_FIELDS) + 1, dim, OUTPUTS)

    def logits(self, state: Context, candidates: Tensor) -> Tensor:
        user, (item, weights) = state.fields, self.item_fields(candidates)
        left, right = torch.triu_indices(USER_FIELDS, USER_FIELDS, 1, device=user.device)
        among_user = (user @ user.mT).flatten(-2).index_select(-1, left * USER_FIELDS + right)
        across = (item.flatten(2, 3) @ user.mT).reshape(*candidates.shape, -1)
        among_item = torch.linalg.vecdot(*item.unbind(-2))[..., None]
        context = torch.cat([user.flatten(-2), among_user], dim=-1)
        pairs = torch.cat([item.flatten(-2), across, among_item], dim=-1)
        return state.weights + weights + self.deep(context, pairs)
