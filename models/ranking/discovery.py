"""The re-ranker that trades accuracy for far hits. B: users, P: candidates."""

from torch import Tensor

from models.base import Candidates
from models.features.members import Member

# At a `discovery` of 1, the log of the weight of a far item for an average user.
LOG_WEIGHT = 1.6


def discovery_bonus(candidates: Candidates, purs: Member, discovery: float) -> Tensor:
    """[B, P]: what is added to each candidate's log chance when a list's items are chosen."""
    return discovery * LOG_WEIGHT * purs.surprise(candidates)
