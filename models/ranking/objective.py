"""What a list is chosen by: chance, value, boost and discovery. B: users, P: candidates."""

from typing import NamedTuple

import torch
from torch import Tensor

from models.base import Candidates, Model, Query
from models.purs.model import PURS
from models.ranking.due import are_due
from models.ranking.money import TINY, expected_values
from models.ranking.rules import ItemFilter, Policy

# At a `discovery` of 1, the log of the weight of a far item for an average user.
LOG_WEIGHT = 1.6


class Objective(NamedTuple):
    chosen_by: Candidates
    shown: Candidates  # with the scores that order the list and are published


def objective_of(
    model: Model,
    ranked: Candidates,
    policy: Policy,
    rules: ItemFilter,
    surprise: Tensor | None,
    of_basket: Tensor | None = None,
) -> Objective:
    """Discovery has a say in which items are listed, and value and boost also in their order."""
    chances = model.chances(ranked) + (0 if of_basket is None else of_basket)
    if policy.due:
        known = chances.numpy() if model.gives_chances else None
        is_due = are_due(ranked.histories, ranked.items.numpy(), known, policy.due)
        ranked = ranked._replace(scores=ranked.scores.where(torch.from_numpy(is_due), -torch.inf))
    shown = model.rescored(ranked, chances)
    if not (policy.boosts or policy.values) and surprise is None:
        return Objective(ranked if of_basket is None else shown, shown)
    wanted = (chances + 1e-12).log() if model.gives_chances else model.log_chances(ranked)
    if policy.boosts:
        wanted = wanted + torch.from_numpy(rules.log_boosts)[ranked.items]
    if policy.values:
        values = expected_values(ranked.histories, ranked.items.numpy(), rules.usual_values)
        wanted = wanted + torch.from_numpy(values).float().clamp(min=TINY).log()
    if policy.boosts or policy.values:
        shown = model.rescored(ranked, wanted.clamp(max=80).exp())
    if surprise is not None:
        wanted = wanted + policy.discovery * LOG_WEIGHT * surprise
    return Objective(model.rescored(ranked, wanted), shown)


def surprise_of(purs: Query, items: Tensor) -> Tensor:  # [B, P] -> [B, P]
    assert isinstance(purs.model, PURS)
    return purs.model.surprise_of(purs.histories, items)
