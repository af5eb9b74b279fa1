"""Unexpectedness in one frozen space, so that no model wins by stretching its own."""

import numpy as np
import torch
import torch.nn.functional as F

from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.interests import modes, shares_of, unexpectedness

DIM = 64
HISTORY = 50
USERS_AT_ONCE = 256


class UnexpectednessSpace:
    """Items as unit vectors from a seeded truncated SVD of the training clicks."""

    def __init__(self, training: Histories, item_count: int) -> None:
        clicks = training.clicks.distinct()
        matrix = torch.sparse_coo_tensor(
            torch.from_numpy(np.stack([clicks.rows, clicks.items])),
            torch.ones(len(clicks.items)),
            (len(clicks), item_count),
            check_invariants=False,
        ).coalesce()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            _, strengths, directions = torch.svd_lowrank(matrix, min(DIM, *matrix.shape), niter=4)
        clicked = torch.from_numpy(np.bincount(clicks.items, minlength=item_count) > 0)
        self.vectors = F.normalize(directions * strengths, dim=1) * clicked[:, None]

    def unexpectedness(self, histories: Histories, recommended: np.ndarray) -> np.ndarray:
        """Each user's mean over the `recommended` [users, K]; NaN with no click or no list."""
        items, mask = histories.clicks.padded(HISTORY)
        listed, means = recommended != UNKNOWN, np.full(len(histories), np.nan)
        rows = np.flatnonzero(mask.any(axis=1) & listed.any(axis=1))
        for start in range(0, len(rows), USERS_AT_ONCE):
            some = rows[start : start + USERS_AT_ONCE]
            clicked = torch.from_numpy(mask[some])
            centres = modes(self.vectors[items[some]], clicked)
            values = unexpectedness(self.vectors[recommended[some]], centres, clicked)
            means[some] = (values * shares_of(torch.from_numpy(listed[some]))).sum(dim=1).numpy()
        return means
