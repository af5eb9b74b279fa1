"""What a model is: something that owns its vocabularies and scores items for histories."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.config import ModelConfig, TrainingConfig
from models.data.dataset import Entities
from models.data.histories import Histories

ConfigT = TypeVar("ConfigT", bound=ModelConfig)
TrainingConfigT = TypeVar("TrainingConfigT", bound=TrainingConfig)

HALF_LIFE_CLICKS = 10

# (histories [B], candidates [B, C] or None for every item) -> scores [B, C] or [B, items]
Scorer = Callable[[Histories, Tensor | None], Tensor]
# The number of steps in an epoch, and its batches: named tuples of tensors.
Epoch = tuple[int, Iterator[Any]]


class Pool(NamedTuple):
    """Some users' best-scored items, best first; where they run out, the score is -inf."""

    rows: np.ndarray  # [B] the users' places in the data
    histories: Histories
    items: Tensor  # [B, P]
    scores: Tensor  # [B, P]

    @property
    def real(self) -> Tensor:
        return self.scores > -torch.inf


class Model(nn.Module, ABC, Generic[ConfigT]):
    # Whether an item with no event can be scored from a mean of other items' rows.
    takes_newcomers: ClassVar[bool] = False

    def __init__(self, config: ConfigT, users: Entities, items: Entities) -> None:
        super().__init__()
        self.config = config
        self.users = users
        self.items = items

    @property
    def device(self) -> torch.device:
        return next(iter(self.state_dict().values())).device

    @abstractmethod
    def scorer(self) -> Scorer:
        """Do once what all batches share. Valid until the weights change."""

    def can_score(self, histories: Histories) -> np.ndarray:
        """Which rows have enough to go on; the others get the fallback."""
        return histories.clicks.lengths > 0

    def settings(self) -> dict[str, Any]:
        """What a run records of this model."""
        return self.config.model_dump(mode="json")

    def grown(self, users: Entities, items: Entities) -> Self:
        """A copy for vocabularies that continue this model's; new rows start untrained."""
        model = type(self)(self.config, users, items)
        tensors = model.state_dict()
        for name, old in self.state_dict().items():
            tensors[name][tuple(slice(size) for size in old.shape)] = old
        return model


class CountingModel(Model[ConfigT]):
    """A model that is computed in one pass."""

    @abstractmethod
    def count(self, histories: Histories) -> None: ...


class Network(Model[TrainingConfigT]):
    """A model that the trainer fits."""

    # Whether bfloat16 pays on a CPU that has it; it does for large matrix products only.
    cpu_bfloat16: ClassVar[bool] = False

    @abstractmethod
    def batches(
        self, histories: Histories, exclude_seen: bool
    ) -> Callable[[np.random.Generator], Epoch]:
        """Prepare the data once; the result draws one epoch from a generator."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...


class Reranker(ABC):
    """A model whose list depends on which items stand beside each other."""

    @property
    @abstractmethod
    def pool_size(self) -> int: ...

    @abstractmethod
    def reranker(self) -> Callable[[Pool, int], Tensor]:
        """As `scorer`. The result gives a pool new scores [B, P], for a list of K."""


class Embedding(ABC):
    """A model that places items in a space, which gives neighbours, interests and reasons."""

    @abstractmethod
    def embeddings(self) -> Tensor:  # -> [items, D]
        ...

    def influences(self, clicks: Histories, items: Tensor) -> Tensor:
        """[B], [B, K] -> [B, K, H]: how much each of a row's clicks speaks for each item."""
        vectors = F.normalize(self.embeddings(), dim=1)
        own, weights = clicks.fading(int(clicks.lengths.max()), HALF_LIFE_CLICKS)
        return vectors[items] @ (vectors[own] * torch.from_numpy(weights)[:, :, None]).mT


class ClickEstimator(ABC):
    """A model that can also tell a click from a non-click, which AUC measures."""

    @abstractmethod
    def click_logits(self, histories: Histories, first: np.ndarray, frozen: bool) -> np.ndarray:
        """One logit for each row's events from its place `first` on.

        An event's history is what precedes it or, if `frozen`, only what precedes `first`.
        """
