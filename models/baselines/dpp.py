"""Determinantal point process re-ranking (Chen, Zhang and Zhou, NeurIPS 2018).

B: users, P: candidates, D: dim.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import Candidates, Reranker
from models.baselines.config import DPPConfig
from models.baselines.field_networks import DeepFM
from models.data.dataset import Entities
from models.layers import standard_scores

SPENT = 1e-5  # an item with less residual than this adds nothing to the determinant


class DPP(DeepFM, Reranker):
    """DeepFM gives the relevance, and its item embeddings the similarity."""

    config: DPPConfig

    def __init__(self, config: DPPConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        self.rerank_depth = config.pool

    def rerank(self, candidates: Candidates, k: int) -> Tensor:
        vectors = self.item_fields.summed(candidates.items)
        return greedy_map(candidates.scores, vectors, self.config.theta, k)


def greedy_map(scores: Tensor, vectors: Tensor, theta: float, k: int) -> Tensor:
    """New scores [B, P] that put the chosen first, in order, and then the rest by relevance.

    L = diag(e^ar) S diag(e^ar), so an item adds 2ar + log(its residual in S) to log det L, and
    the incremental Cholesky factor is needed for S alone.
    """
    free = scores > -torch.inf
    relevance, vectors = standard_scores(scores, free), F.normalize(vectors, dim=-1)
    ranked = relevance - relevance.amax(dim=1, keepdim=True)
    rows, steps = torch.arange(len(scores), device=scores.device), min(k, scores.shape[1])
    residuals, factor = torch.ones_like(scores), scores.new_zeros(*scores.shape, steps)
    for step in range(steps):
        free = free & (residuals > SPENT)
        gains = theta / (1 - theta) * relevance + residuals.clamp(min=SPENT).log()
        best = gains.masked_fill(~free, -torch.inf).argmax(dim=1)
        ranked[rows, best] = torch.where(free[rows, best], k - step, ranked[rows, best])
        similarity = (1 + vectors @ vectors[rows, best, :, None]) / 2
        unexplained = (similarity - factor @ factor[rows, best, :, None])[:, :, 0]
        factor[:, :, step] = unexplained / residuals[rows, best, None].clamp(min=SPENT).sqrt()
        residuals = residuals - factor[:, :, step].square()
        free[rows, best] = False
    return ranked
