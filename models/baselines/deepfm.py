"""DeepFM (Guo, Tang, Ye, Li and He, IJCAI 2017)."""

from torch import Tensor

from models.baselines.fields import ITEM_FIELDS, USER_FIELDS, Context, FieldNetwork
from models.clicks.network import OUTPUTS, ClickConfigT
from models.clicks.parts import Head, as_outputs
from models.data.dataset import Entities


class DeepFM(FieldNetwork[ClickConfigT]):
    """A factorisation machine and an MLP on the same embeddings."""

    def __init__(self, config: ClickConfigT, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        width = config.width
        self.deep = Head(USER_FIELDS * width, ITEM_FIELDS * width, width, OUTPUTS)

    def logits(self, state: Context, candidates: Tensor) -> Tensor:
        fields, weights = self.item_fields(candidates)
        machine = state.weights + weights + as_outputs(pairwise_products(state.fields, fields))
        return machine + self.deep(state.fields.flatten(-2), fields.flatten(-2))


def pairwise_products(user: Tensor, item: Tensor) -> Tensor:
    """The sum over all pairs of fields: [B, S, any, D], [B, S, C, 2, D] -> [B, S, C, D]."""
    total, (ids, features) = user.sum(dim=2), item.unbind(-2)
    among_user = (total.square() - user.square().sum(dim=2)) / 2
    return among_user[:, :, None] + total[:, :, None] * (ids + features) + ids * features
