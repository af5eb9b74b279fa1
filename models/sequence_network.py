"""What SSE-PT and the click networks share."""

from copy import deepcopy
from typing import Self

import numpy as np
import torch
from torch import Tensor

from models.base import Network
from models.config import SequenceConfig
from models.counts.counting import count_data
from models.counts.counts import CountsOf
from models.data.dataset import Dataset, Entities
from models.data.histories import Histories
from models.trend import Trend


class SequenceNetwork(Network):
    """A network that reads histories, and whose scores may be offset by the items' trend."""

    config: SequenceConfig

    def __init__(self, config: SequenceConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        weight = config.trend_weight
        self.trend = Trend(len(items), weight, config.horizon_days) if weight else None

    def count(self, histories: Histories) -> None:
        if self.trend:
            self.trend.count(histories, for_training=True)

    def recounted(self, data: Dataset, counter: CountsOf = count_data) -> Self:
        if not self.trend:
            return self
        model, histories = deepcopy(self), data.histories_in(self.users, self.items)
        assert model.trend
        if len(histories.items):
            model.trend.count(histories, for_training=False)
        # A cold-start item keeps the trend that it has borrowed.
        cold = torch.from_numpy(np.bincount(histories.items, minlength=len(self.items)) == 0)
        model.trend.tonight[cold] = self.trend.tonight[cold]
        return model

    def with_trend(self, scores: Tensor, items: Tensor | None) -> Tensor:
        """Add tonight's offsets to the scores of `items`, or of every item."""
        if not self.trend:
            return scores
        return scores.add_(self.trend.tonight if items is None else self.trend.tonight[items])
