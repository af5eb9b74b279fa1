"""The blend: a ranker on count features, plus its base models' scores. B: users, P: candidates."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from models.base import Candidates, Model, Query, Reader, Scorer
from models.counts.counting import count_data
from models.counts.counts import Counts, CountsOf
from models.data.dataset import NONE, Dataset, Entities
from models.data.histories import Histories
from models.eligibility import Eligibility
from models.features.features import features_of, stacked
from models.features.profile import Columns, Profile
from models.ranking.calibration import Calibration
from models.ranking.config import BlendConfig
from models.ranking.contributions import top_contributions
from models.ranking.ranker import Ranker
from models.ranking.sources import count_sources
from models.ranking.stored import Weights

# Where the fit of `Blend.repeats` starts. The feature `repeat` is always 1.
REPEAT_PRIOR = {"repeat": -4.0, "visit_share_8": 3.0, "repeat_120": 0.5}


class Blend(Model):
    """It holds only what was learned. Its users and items are those of the counts that it reads."""

    gives_chances = True
    config: BlendConfig

    def __init__(self, config: BlendConfig, users: Entities = NONE, items: Entities = NONE) -> None:
        super().__init__(config, users, items)
        self.ranker, self.calibration, self.base = Ranker(), Calibration(), Weights({})
        # The log-odds of a click on a seen item, for a ranker that has never been shown one.
        self.repeats = Weights(REPEAT_PRIOR)

    @property
    def lacks_counts(self) -> bool:
        return self.counts is None

    def with_counts(self, counts: Counts | None) -> Self:
        blend = type(self)(self.config, *((counts.users, counts.items) if counts else ()))
        blend.counts = counts
        for name, learned in self.named_children():
            setattr(blend, name, deepcopy(learned))
        return blend.eval()

    def recounted(self, data: Dataset, counter: CountsOf = count_data) -> Self:
        return self.with_counts(counter(data, self.config.horizon_days))

    @property
    def base_weights(self) -> dict[str, float]:
        return {name: weight for name, weight in self.base.by_name().items() if weight}

    def retrieval(self, others: Collection[str], discovery: bool) -> dict[str, int]:
        unused = set(self.config.base_models(others)).difference(self.base_weights)
        return self.config.retrieval([name for name in others if name not in unused], discovery)

    def settings(self) -> dict[str, Any]:
        weights = self.base.by_name() | self.ranker.mix.by_name()
        return super().settings() | {f"weight.{n}": round(w, 4) for n, w in weights.items()}

    def can_score(self, histories: Histories) -> np.ndarray:
        return histories.lengths > 0

    def reader(self) -> Reader:
        return lambda histories: BlendQuery(self, histories)

    def scorer(self) -> Scorer:
        raise NotImplementedError("A candidate's score depends on the others: use `reader`.")

    def activity(self, histories: Histories) -> Tensor:  # -> [B, ACTIVITY]
        assert self.counts
        return torch.from_numpy(Profile(self.counts, histories).activity)

    def chances(self, ranked: Candidates) -> Tensor:
        return self.calibration.chances(ranked.scores, ranked.mask, self.activity(ranked.histories))

    def log_chances(self, ranked: Candidates) -> Tensor:
        return (self.chances(ranked) + 1e-12).log()


class BlendQuery(Query):
    model: Blend

    def __init__(self, blend: Blend, histories: Histories) -> None:
        assert blend.counts, "Give the blend a night's counts with `with_counts`."
        super().__init__(blend, histories, lambda items: blend.scorer()(histories, items))
        self.profile = Profile(blend.counts, histories)

    def sources(self, eligible: Eligibility, k: int) -> dict[str, np.ndarray]:
        return count_sources(self.model.config, self.profile, eligible, k)

    def columns(self, candidates: Candidates, has_repeats: bool) -> Columns:
        # Some features compare a user's candidates, so the padding repeats one that is real.
        real = candidates.items.gather(1, candidates.mask.byte().argmax(dim=1, keepdim=True))
        compared = filter(None, (candidates, candidates.rivals))
        items = torch.hstack([each.items.where(each.mask, real) for each in compared])
        found = features_of(self.profile, items.numpy(), has_repeats)
        return {name: each[:, : candidates.items.shape[1]] for name, each in found.items()}

    def ranked(
        self, candidates: Candidates, eligible: Eligibility, base_scores: Mapping[str, Tensor]
    ) -> Candidates:
        """With the log-odds of a click."""
        blend, mask, names = self.model, candidates.mask, self.model.ranker.names
        columns = self.columns(candidates, has_repeats=not eligible.excludes_seen)
        features = as_features(columns, names, mask)
        of_base = torch.zeros(mask.shape)
        for name, scores in base_scores.items():
            of_base += blend.base_weights[name] * scores
        if eligible.only is not None and "repeat" not in names:
            log_odds = blend.repeats(as_features(columns, blend.repeats.names, mask))
        else:
            scores, activity = blend.ranker(features, mask) + of_base, self.profile.activity
            log_odds = blend.calibration.log_odds(scores, mask, torch.from_numpy(activity))
            normalisers = blend.calibration.normalisers(scores, mask)
            candidates = candidates._replace(normalisers=normalisers)
        ranked = blend.rescored(candidates, log_odds)
        found = top_contributions(blend.ranker, features, columns, of_base, mask)
        return ranked._replace(contributions=found)


def as_features(columns: Columns, names: list[str], like: Tensor) -> Tensor:  # -> [B, P, names]
    return torch.from_numpy(stacked(columns, names, tuple(like.shape))).mT
