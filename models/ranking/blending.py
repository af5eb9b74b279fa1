"""The blend's scores for several lists, from one look at each candidate."""

from collections.abc import Mapping

import torch
from torch import Tensor

from models.base import Candidates
from models.data.vocabulary import UNKNOWN
from models.features.members import Member, centred
from models.ranking.candidates import Batch, union
from models.ranking.carriers import carriers_of
from models.ranking.config import MEMBERS
from models.ranking.ranker import Blend
from models.ranking.rules import Policy


def blended(
    blend: Blend, batch: Batch, members: Mapping[str, Member], policies: Mapping[str, Policy]
) -> Batch:
    """Each list's candidates with the log-odds of a click, as if that list were the only one."""
    first, ranked = next(iter(batch.values())), {}
    joint = first if len(batch) == 1 else _joined(batch)
    shared, activity = blend.features(joint, members), blend.activity(first.histories)
    for key, candidates in batch.items():
        features = shared if candidates is joint else _own(shared, joint, candidates)
        scores = blend.scores(features, candidates.mask, policies[key].only_seen)
        log_odds = blend.calibration.log_odds(scores, candidates.mask, activity)
        carriers = carriers_of(blend, features, candidates.items, candidates.mask)
        ranked[key] = blend.rescored(candidates, log_odds)._replace(carriers=carriers)
    return ranked


def _joined(batch: Batch) -> Candidates:
    """Every list's candidates, in the order of their items."""
    items = torch.from_numpy(union(e.items.where(e.mask, UNKNOWN).numpy() for e in batch.values()))
    scores = torch.zeros(items.shape).where(items != UNKNOWN, -torch.inf)
    return next(iter(batch.values()))._replace(items=items.clamp(min=0), scores=scores)


def _own(shared: Tensor, joint: Candidates, candidates: Candidates) -> Tensor:
    places = torch.searchsorted(joint.items.where(joint.mask, -1), candidates.items.contiguous())
    features = shared[torch.arange(len(places))[:, None], places.clamp(max=shared.shape[1] - 1)]
    for scores in features[..., : len(MEMBERS)].unbind(-1):
        scores.copy_(centred(scores, candidates.mask & (scores != 0)))
    return features
