"""From features to a score. B: users, P: candidates."""

import torch
from torch import Tensor, nn

from models.ranking.perceptron import Perceptron
from models.ranking.stored import Weights
from models.ranking.top_k import top_k
from models.ranking.trees import Trees

SHORTLIST = 80
JOINT = 20  # the shortlist's last ranks, by which the two passes' scores are aligned
# Where fitting starts, and what is left of it when there are few users to fit on.
PRIOR = {"trend_2": 0.3, "trend_14": 0.3, "trend_365": 0.0, "repeat_120": 1.0}
TRENDS = ("trend_2", "trend_14", "trend_365")
PARTS = ("ranker", "trends")


class Ranker(nn.Module):
    """A linear first pass picks a shortlist. Its scores are the mean of two judges.

    One is trees, and the other a second linear score that a perceptron corrects.
    """

    def __init__(self) -> None:
        super().__init__()
        self.first_pass, self.linear = Weights(PRIOR), Weights(PRIOR)
        self.perceptron, self.trees = Perceptron(), Trees()
        # The base models' scores include popularity, so the weight of the trends may be negative.
        self.mix = Weights.of(PARTS, torch.tensor([1.0, 0]))

    @property
    def names(self) -> list[str]:
        """Of the features that it reads."""
        return self.linear.names

    def parts(self, features: Tensor, mask: Tensor) -> Tensor:
        """[B, P, names] -> [B, P, PARTS]. Past the shortlist, the first pass goes on."""
        first, names = self.first_pass(features), self.names
        best = top_k(first.where(mask, -torch.inf), SHORTLIST)
        shortlist = features.mT.gather(2, best[:, None].expand(-1, len(names), -1)).mT
        judged = self.linear(shortlist) + self.perceptron(shortlist)
        if self.trees.is_grown:
            judged = (judged + self.trees(shortlist)) / 2
        offsets = (judged - first.gather(1, best))[:, -JOINT:].mean(dim=1, keepdim=True)
        trends = features[..., [names.index(name) for name in TRENDS]].mean(dim=2)
        return torch.dstack([(first + offsets).scatter_(1, best, judged), trends])

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:  # -> [B, P]
        return self.mix(self.parts(features, mask))

    def linear_weights(self) -> Tensor:
        """[names]: the linear score that comes nearest to the whole."""
        own, trends = self.mix.vector
        is_trend = torch.tensor([name in TRENDS for name in self.names])
        return own * self.linear.vector + trends * is_trend / len(TRENDS)
