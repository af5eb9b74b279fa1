"""Fitting the blend's calibration on a window that its ranker has not learned from."""

import numpy as np
import torch
from torch import Tensor

from models.evaluation.splits import Window
from models.features.activity import Activity
from models.ranking.calibration import OF_USER, log_shares, of_user
from models.ranking.ranker import Blend
from models.training.evidence import Evidence
from models.training.linear import logistic_weights

MAX_USERS = 100_000
LISTED = 50  # the chances that matter are those of each user's best candidates
STRENGTH, MIN_SLOPE = 0.5, 0.05


def calibrate(blend: Blend, evidence: list[Evidence], window: Window) -> None:
    """`evidence` is of the users who clicked in the window."""
    blend.calibration.returns.set(_returns(blend, window))
    columns = [blend.names.index(name) for name in Activity.names]
    rows, hits = [], []
    for each in evidence:
        shares = log_shares(blend.scores(each.features, each.mask), each.mask)
        user = of_user(each.features[:, 0, columns])[:, None].expand(-1, shares.shape[1], -1)
        best = each._replace(features=torch.cat([shares[..., None], user], 2)).best(shares, LISTED)
        rows.append(best.features[best.mask])
        hits.append(best.hits[best.mask])
    prior = torch.eye(1 + len(OF_USER))[0]
    weights = logistic_weights(torch.cat(rows), torch.cat(hits), prior, STRENGTH)
    blend.calibration.slope.fill_(weights[0].clamp(min=MIN_SLOPE))
    blend.calibration.appetite.set(weights[1:])


def _returns(blend: Blend, window: Window) -> Tensor:
    known = np.flatnonzero(window.first)
    rows = np.random.default_rng(0).permutation(known)[:MAX_USERS]
    features = of_user(blend.activity(window.before.histories.take(rows)))
    clicked = torch.from_numpy(window.truth.lengths[rows] > 0)
    return logistic_weights(features, clicked, torch.zeros(len(OF_USER)), STRENGTH)
