"""Other models' scores as features. B: users, P: candidates."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from models.base import Candidates, Model, Scorer
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.interests import shares_of
from models.popular.model import Popular
from models.purs.model import PURS


class Member:
    """A model that is asked in a blend's vocabularies. Its answers are centred for each user.

    An item that the member does not know gets 0, the mean of the user's other candidates.
    """

    def __init__(self, blend: Model, model: Model) -> None:
        self.model = model.eval()
        self.user_map = np.append(blend.users.map_to(model.users.vocabulary), UNKNOWN)
        self.item_map = blend.items.map_to(model.items.vocabulary)

    @cached_property
    def _scorer(self) -> Scorer:
        return self.model.scorer()

    def _items(self, candidates: Candidates) -> Tensor:
        return torch.from_numpy(self.item_map)[candidates.items].long()

    def scores(self, candidates: Candidates) -> Tensor:
        """Log-odds. Their spread is kept, so that weights hold for any number of candidates."""
        if factors := (candidates.factors or {}).get(self.model):
            items = self._items(candidates)
            found = factors.scores(items.clamp(min=0).to(self.model.device))
            return centred(found.cpu(), candidates.mask & (items != UNKNOWN))
        score = self._scorer
        if isinstance(self.model, Popular):
            return self._ask(lambda histories, items: score(histories, items).log1p(), candidates)
        return self._ask(score, candidates)

    def surprise(self, candidates: Candidates) -> Tensor:
        assert isinstance(self.model, PURS)
        return self._ask(self.model.surprise_of, candidates)

    def _ask(self, scorer: Callable[[Histories, Tensor], Tensor], candidates: Candidates) -> Tensor:
        histories = candidates.histories.reindexed(self.user_map, self.item_map)
        items = self._items(candidates)
        rows = np.flatnonzero(self.model.can_score(histories))
        scores = torch.zeros_like(candidates.scores)
        if len(rows):
            asked = items[rows].clamp(min=0).to(self.model.device)
            scores[rows] = scorer(histories.take(rows), asked).cpu()
        return centred(scores, candidates.mask & (items != UNKNOWN))


def centred(scores: Tensor, known: Tensor) -> Tensor:
    return (scores - (scores * shares_of(known)).sum(dim=1, keepdim=True)) * known


def members_of(blend: Model, models: Mapping[str, Model]) -> dict[str, Member]:
    return {name: Member(blend, models[name]) for name in blend.config.members(models)}
