"""The inner-product Product-based Neural Network (Qu et al., ICDM 2016)."""

import torch
from torch import Tensor

from models.baselines.fields import ITEM_FIELDS, USER_FIELDS, Context, FieldNetwork
from models.clicks.config import ClickConfig
from models.clicks.network import OUTPUTS
from models.clicks.parts import Head
from models.data.dataset import Entities


class PNN(FieldNetwork[ClickConfig]):
    """An MLP over the fields and the inner product of every pair of them."""

    def __init__(self, config: ClickConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        width = config.width
        user_inputs = USER_FIELDS * width + USER_FIELDS * (USER_FIELDS - 1) // 2
        self.deep = Head(user_inputs, ITEM_FIELDS * (width + USER_FIELDS) + 1, width, OUTPUTS)

    def logits(self, state: Context, candidates: Tensor) -> Tensor:
        user, (item, weights) = state.fields, self.item_fields(candidates)
        left, right = torch.triu_indices(USER_FIELDS, USER_FIELDS, 1, device=user.device)
        among_user = (user @ user.mT).flatten(-2).index_select(-1, left * USER_FIELDS + right)
        across = (item.flatten(2, 3) @ user.mT).reshape(*candidates.shape, -1)
        among_item = torch.linalg.vecdot(*item.unbind(-2))[..., None]
        context = torch.cat([user.flatten(-2), among_user], dim=-1)
        pairs = torch.cat([item.flatten(-2), across, among_item], dim=-1)
        return state.weights + weights + self.deep(context, pairs)
