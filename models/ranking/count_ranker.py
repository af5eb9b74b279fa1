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

    def parts(self, features: Tensor, mask: Tensor, by_trees: Tensor | None = None) -> Tensor:
        """[B, P, 2]: the linear score and the trees'. Past the shortlist the first pass goes on.

        `by_trees` [B, P] holds the trees' scores that are known, or NaN. It is filled in.
        """
        first = self.first_pass(features)
        at = torch.arange(len(mask))[:, None], top_k(first.where(mask, -torch.inf), SHORTLIST)
        shortlist, is_real = features[at], mask[at]
        judged = self.linear(shortlist)[..., None].repeat(1, 1, 2)
        if self.trees.is_grown:
            by_trees = torch.full_like(first, torch.nan) if by_trees is None else by_trees
            known = by_trees[at]
            is_due = is_real & known.isnan()
            known[is_due] = self.trees(shortlist[is_due], self.names)
            by_trees[at], judged[..., 1] = known, known.where(is_real, judged[..., 1])
        parts = first[..., None] + (judged - first[at][..., None])[:, -JOINT:].mean(1, True)
        parts[at] = judged
        return parts

    def forward(self, features: Tensor, mask: Tensor, by_trees: Tensor | None = None) -> Tensor:
        return self.parts(features, mask, by_trees) @ self.mix
