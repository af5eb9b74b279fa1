"""Fitting the blend's calibration on windows that its ranker had not learned from."""

import numpy as np
import torch
from torch import Tensor

from models.evaluation.splits import Window
from models.ranking.blend import Blend
from models.ranking.calibration import OF_USER, log_shares, of_user
from models.ranking.stored import Weights
from models.training.linear import logistic_weights
from models.training.mix import HeldOut

MAX_USERS = 100_000
LISTED = 50  # the chances that matter are those of each user's best candidates
STRENGTH, MIN_SLOPE = 0.5, 0.05


def calibrate(blend: Blend, counted: Blend, held_out: list[HeldOut], window: Window) -> None:
    """`held_out` is of users who clicked, and `counted` has the counts of the window's start."""
    mix, rows, hits = torch.cat([blend.ranker.mix.vector, blend.base.vector]), [], []
    for scores, activity in held_out:
        shares = log_shares(scores.features @ mix, scores.mask)
        user = of_user(activity)[:, None].expand(-1, shares.shape[1], -1)
        best = scores._replace(features=torch.dstack([shares, user])).best(shares, LISTED)
        rows.append(best.features[best.mask])
        hits.append(best.hits[best.mask])
    if not torch.cat(hits).any():
        return
    prior = torch.eye(1 + len(OF_USER))[0]
    weights = logistic_weights(torch.cat(rows), torch.cat(hits), prior, STRENGTH)
    blend.calibration.slope.fill_(weights[0].clamp(min=MIN_SLOPE))
    blend.calibration.appetite = Weights.of(OF_USER, weights[1:])
    blend.calibration.returns = Weights.of(OF_USER, _returns(counted, window))


def _returns(blend: Blend, window: Window) -> Tensor:
    known = np.flatnonzero(window.first)
    rows = np.random.default_rng(0).permutation(known)[:MAX_USERS]
    features = of_user(blend.activity(window.before.histories.take(rows)))
    clicked = torch.from_numpy(window.truth.lengths[rows] > 0)
    return logistic_weights(features, clicked, torch.zeros(len(OF_USER)), STRENGTH)
