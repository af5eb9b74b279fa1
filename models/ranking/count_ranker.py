"""The part of the blend's score that comes from count features. B: users, P: candidates."""

import torch
from torch import Tensor, nn

from models.ranking.top_k import top_k
from models.ranking.trees import Trees
from models.ranking.weights import Weights

SHORTLIST = 80
JOINT = 20  # the shortlist's last places, by which the two passes' scores are aligned


class CountRanker(nn.Module):
    """A linear first pass picks a shortlist, which a second linear score and trees then judge."""

    mix: Tensor  # [2] the weights of those two

    def __init__(self, names: list[str]) -> None:
        super().__init__()
        self.names = names
        self.first_pass, self.linear, self.trees = Weights(names), Weights(names), Trees()
        self.register_buffer("mix", torch.zeros(2))

    def parts(self, features: Tensor, mask: Tensor) -> Tensor:
        """[B, P, 2]: the linear score and the trees'. Past the shortlist the first pass goes on."""
        first = self.first_pass(features)
        at = torch.arange(len(mask))[:, None], top_k(first.where(mask, -torch.inf), SHORTLIST)
        shortlist, is_real = features[at], mask[at]
        judged = self.linear(shortlist)[..., None].repeat(1, 1, 2)
        if self.trees.is_grown:
            judged[..., 1][is_real] = self.trees(shortlist[is_real], self.names)
        parts = first[..., None] + (judged - first[at][..., None])[:, -JOINT:].mean(1, True)
        parts[at] = judged
        return parts

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:  # -> [B, P]
        return self.parts(features, mask) @ self.mix
