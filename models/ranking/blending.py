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
    first, ranked = next(iter(batch.values())), dict[str, Candidates]()
    joint = first if len(batch) == 1 else _joined(batch)
    shared, activity = blend.features(joint, members), blend.activity(first.histories)
    # The trees read only count features, which no list changes. The last column takes the padding.
    by_trees = torch.full((len(shared), shared.shape[1] + 1), torch.nan)
    for key, own in batch.items():
        only_seen = policies[key].only_seen
        twins = (
            k for k in ranked if policies[k].only_seen == only_seen and _is_same(batch[k], own)
        )
        if twin := next(twins, None):
            ranked[key] = ranked[twin]
            continue
        if own is joint:
            scores = blend.scores(features := shared, own.mask, only_seen)
        else:
            places = torch.searchsorted(joint.items.where(joint.mask, -1), own.items.contiguous())
            places = places.where(own.mask, shared.shape[1])
            features, known = _own(shared, places, own.mask), by_trees.gather(1, places)
            scores = blend.scores(features, own.mask, only_seen, known)
            by_trees.scatter_(1, places, known)
        log_odds = blend.calibration.log_odds(scores, own.mask, activity)
        carriers = carriers_of(blend, features, own.items, own.mask)
        ranked[key] = blend.rescored(own, log_odds)._replace(carriers=carriers)
    return ranked


def _is_same(one: Candidates, other: Candidates) -> bool:
    return one.items.equal(other.items) and one.mask.equal(other.mask)


def _joined(batch: Batch) -> Candidates:
    """Every list's candidates, in the order of their items."""
    items = torch.from_numpy(union(e.items.where(e.mask, UNKNOWN).numpy() for e in batch.values()))
    scores = torch.zeros(items.shape).where(items != UNKNOWN, -torch.inf)
    return next(iter(batch.values()))._replace(items=items.clamp(min=0), scores=scores)


def _own(shared: Tensor, places: Tensor, mask: Tensor) -> Tensor:
    features = shared[torch.arange(len(places))[:, None], places.clamp(max=shared.shape[1] - 1)]
    for scores in features[..., : len(MEMBERS)].unbind(-1):
        scores.copy_(centred(scores, mask & (scores != 0)))
    return features
