"""From features to a score. B: users, P: candidates."""

import torch
from torch import Tensor, nn

from models.ranking.stored import Weights
from models.ranking.top_k import top_k
from models.ranking.trees import Trees

SHORTLIST = 80
JOINT = 20  # the shortlist's last ranks, by which the two passes' scores are aligned
# Where fitting starts, and what is left of it when there are few users to fit on.
PRIOR = {"trend_2": 0.3, "trend_14": 0.3, "trend_365": 0.0, "repeat_120": 1.0}
TRENDS = ("trend_2", "trend_14", "trend_365")
PARTS = ("linear", "trees", "trends")


class Ranker(nn.Module):
    """A linear first pass picks a shortlist, which a second linear score and trees then judge."""

    def __init__(self) -> None:
        super().__init__()
        self.first_pass, self.linear, self.trees = Weights(PRIOR), Weights(PRIOR), Trees()
        # The base models' scores include popularity, so the weight of the trends may be negative.
        self.mix = Weights.of(PARTS, torch.tensor([1.0, 0, 0]))

    @property
    def names(self) -> list[str]:
        """Of the features that it reads."""
        return self.linear.names

    def parts(self, features: Tensor, mask: Tensor) -> Tensor:
        """[B, P, names] -> [B, P, PARTS]. Past the shortlist, the first pass goes on."""
        first, names = self.first_pass(features), self.names
        best = top_k(first.where(mask, -torch.inf), SHORTLIST)
        shortlist = features.mT.gather(2, best[:, None].expand(-1, len(names), -1)).mT
        linear = self.linear(shortlist)
        judged = torch.stack([linear, self.trees(shortlist) if self.trees.is_grown else linear], 2)
        offsets = (judged - first.gather(1, best)[..., None])[:, -JOINT:].mean(1, keepdim=True)
        parts = (first[..., None] + offsets).scatter_(1, best[..., None].expand_as(judged), judged)
        trends = sum(features[..., names.index(name)] for name in TRENDS) / len(TRENDS)
        return torch.dstack([parts, torch.as_tensor(trends)])

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:  # -> [B, P]
        return self.mix(self.parts(features, mask))

    def linear_weights(self) -> Tensor:
        """[names]: the linear score that comes nearest to the whole."""
        linear, trees, trends = self.mix.vector
        is_trend = torch.tensor([name in TRENDS for name in self.names])
        return (linear + trees) * self.linear.vector + trends * is_trend / len(TRENDS)
