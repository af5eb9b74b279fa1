"""What a blend learns from: its candidates at a window's start, and which were then clicked.

B: users, P: candidates.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.base import Model
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import Window
from models.features.members import members_of
from models.interests import shares_of
from models.ranking.candidates import CandidateSelector
from models.ranking.config import BlendConfig
from models.ranking.ranker import Blend
from models.ranking.rules import MAIN, Policy
from models.ranking.top_k import top_k
from models.registry import BLEND


class Evidence(NamedTuple):
    features: Tensor  # [B, P, features]
    mask: Tensor  # [B, P]
    hits: Tensor  # [B, P]
    clicked: Tensor  # [B] how many items each user clicked, among the candidates or not

    @property
    def gains(self) -> Tensor:
        """A hit counts as it does in NDCG: less, the more a user clicked."""
        return self.hits / self.clicked[:, None].sqrt()

    def with_a_hit(self) -> "Evidence":
        useful = self.hits.any(dim=1)
        return self if useful.all() else Evidence(*(each[useful] for each in self))

    def every_other(self, start: int) -> "Evidence":
        return Evidence(*(each[start::2] for each in self))

    def spread(self) -> Tensor:
        """[features]: the distances from the mean of a user's candidates, summed."""
        means = shares_of(self.mask)[:, None] @ self.features
        return (self.features - means)[self.mask].abs().sum(dim=0)

    def best(self, scores: Tensor, count: int) -> "Evidence":
        """Only each user's `count` best candidates, best first."""
        at = top_k(scores.masked_fill(~self.mask, -torch.inf), count)
        rows = torch.arange(len(at))[:, None]
        return Evidence(
            self.features[rows, at], self.mask[rows, at], self.hits[rows, at], self.clicked
        )


def users_in(evidence: Iterable[Evidence]) -> int:
    return sum(len(each.mask) for each in evidence)


def evidence_of(
    blend: Blend,
    members: Mapping[str, Model],
    evaluator: Evaluator,
    recall: dict[str, float] | None = None,
) -> Iterator[Evidence]:
    """In batches. `recall` is filled with each source's share of a user's clicks, on the mean."""
    past, truth = evaluator.past, evaluator.truth
    policy, depths = Policy(1, evaluator.window.exclude_seen), {MAIN: 1}
    selector = CandidateSelector({**members, BLEND: blend}, {MAIN: policy})
    in_data = np.append(blend.items.map_to(past.items.vocabulary), -1)
    asked, scorer = members_of(blend, members), blend.scorer()
    for pool in selector.pools(BLEND, past, depths, selector.retrieve(past, {BLEND: depths})):
        batch, clicked = (
            selector.scored(BLEND, scorer, pool, depths)[MAIN],
            truth.lengths[pool.rows],
        )
        hits = truth.has(pool.rows[:, None], in_data[batch.items.numpy()]) & batch.mask.numpy()
        if recall is not None:
            found = {
                name: truth.has(pool.rows[:, None], in_data[items])
                for name, items in pool.sources[MAIN].items()
            }
            for name, each in (found | {"all": hits}).items():
                share = float((each.sum(axis=1) / clicked).sum()) / len(truth)
                recall[name] = recall.get(name, 0) + share
        yield Evidence(
            blend.features(batch, asked),
            batch.mask,
            torch.from_numpy(hits),
            torch.from_numpy(clicked),
        )


def counted_evidence(config: BlendConfig, window: Window, max_users: int) -> Iterator[Evidence]:
    """The evidence of a blend with no members, counted on what precedes the window."""
    data = window.before.continuing()
    blend = Blend(config, data.users, data.items)
    blend.count(data.histories)
    return evidence_of(blend, {}, Evaluator(window, max_users))
