"""Deep Interest Network (Zhou et al., KDD 2018)."""

import torch
from torch import Tensor

from models.baselines.fields import ITEM_FIELDS, USER_FIELDS, Context, FieldNetwork
from models.clicks.config import ClickConfig
from models.clicks.network import OUTPUTS
from models.clicks.parts import Head, LocalActivation
from models.data.dataset import Entities


class DIN(FieldNetwork[ClickConfig]):
    """The recent events are pooled by how they bear on the candidate, and then meet an MLP."""

    def __init__(self, config: ClickConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        width = config.width
        self.attend = LocalActivation(width)
        self.deep = Head(USER_FIELDS * width, (ITEM_FIELDS + 2) * width, width, OUTPUTS)

    def logits(self, state: Context, candidates: Tensor) -> Tensor:
        fields, weights = self.item_fields(candidates)
        items = fields.sum(dim=-2)
        interest = self.attend(state.fields[:, 0, 0], state.recent, items)
        pairs = torch.cat([fields.flatten(-2), interest, interest * items], dim=-1)
        return state.weights + weights + self.deep(state.fields.flatten(-2), pairs)
