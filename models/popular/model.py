from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from models.base import Candidates, CountingModel, Query, Reader, Scorer, same_for_all
from models.counts.counting import count_data
from models.counts.counts import CountsOf
from models.data.dataset import Dataset, Entities
from models.data.histories import SECONDS_PER_DAY, Histories
from models.popular.config import PopularConfig


class Popular(CountingModel):
    """Scores an item by the users who clicked it in the last `days` of the log.

    The share of all users who ever clicked it, a number below 1, orders the items that tie.
    """

    config: PopularConfig
    scores: Tensor

    def __init__(self, config: PopularConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        self.register_buffer("scores", torch.zeros(len(items)))

    def count(self, histories: Histories) -> None:
        clicks = histories.clicks
        since = histories.times.max() - self.config.days * SECONDS_PER_DAY
        lately, ever = (
            np.bincount(part.distinct().items, minlength=len(self.items))
            for part in (clicks.where(clicks.times > since), clicks)
        )
        self.scores.copy_(torch.from_numpy(lately + ever / (len(histories) + 1)))

    def recounted(self, data: Dataset, counter: CountsOf = count_data) -> Self:
        return self.counted_on(data)

    def can_score(self, histories: Histories) -> np.ndarray:
        return np.ones(len(histories), bool)

    def log_chances(self, ranked: Candidates) -> Tensor:
        return (ranked.scores + 1e-9).log()

    def scorer(self) -> Scorer:
        return same_for_all(self.scores)

    def reader(self) -> Reader:
        def read(histories: Histories) -> Query:
            query = Query(self, histories, partial(self.scorer(), histories))
            query.shared_scores = self.scores
            return query

        return read
