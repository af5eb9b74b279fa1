"""What a model is: something that owns its vocabularies and scores items for histories."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.config import ModelConfig, TrainingConfig
from models.counts.counting import count_data
from models.counts.counts import Counts, CountsOf
from models.data.dataset import Dataset, Entities
from models.data.histories import Histories
from models.data.vocabulary import Vocabulary
from models.eligibility import Eligibility
from models.errors import NotFiniteError

HALF_LIFE_CLICKS = 10

# (histories [B], candidates [B, C] or None for every item) -> scores [B, C] or [B, items]
Scorer = Callable[[Histories, Tensor | None], Tensor]
# (clicks [B], items [B, K]) -> [B, K, H]: how much each of a row's clicks speaks for each item
Explainer = Callable[[Histories, Tensor], Tensor]
# The number of steps in an epoch, and its batches: named tuples of tensors.
Epoch = tuple[int, Iterator[Any]]
Epochs = Callable[[np.random.Generator], Epoch]


def same_for_all(scores: Tensor) -> Scorer:
    """The scorer that gives every user the same `scores` [items]."""
    return lambda histories, items: (
        scores.repeat(len(histories), 1) if items is None else scores[items]
    )


class Candidates(NamedTuple):
    """Scored items for a batch of users; padding and excluded items score -inf."""

    rows: np.ndarray  # [B] the users' rows in the data
    histories: Histories
    items: Tensor  # [B, P]
    scores: Tensor  # [B, P]
    contributions: Tensor | None = None  # [B, P] what adds most to each score, if that is known
    # [B, 1] what was taken off the scores to share a user's clicks out among these candidates
    normalisers: Tensor | None = None
    rivals: "Candidates | None" = None  # the user's best, where these are a narrower list's

    @property
    def mask(self) -> Tensor:
        return self.scores > -torch.inf

    def competing_with(self, others: "Candidates") -> "Candidates":
        """Lower the log-odds where the user's clicks will rather go to the other candidates."""
        if self.normalisers is None or others.normalisers is None:
            return self
        return self._replace(
            scores=self.scores - (others.normalisers - self.normalisers).clamp(min=0)
        )

    def to(self, device: torch.device) -> "Candidates":
        return self._replace(items=self.items.to(device), scores=self.scores.to(device))

    def at(self, positions: Tensor) -> "Candidates":
        """The candidates at `positions` [B, any]; -1 is padding."""
        at = positions.clamp(min=0)
        return self._replace(
            items=self.items.gather(1, at),
            scores=self.scores.gather(1, at).where(positions >= 0, -torch.inf),
            contributions=None if self.contributions is None else self.contributions.gather(1, at),
        )


class Query:
    """A batch of users as one model has read them. All their lists share it."""

    vectors: Tensor | None = None  # [B, D], where a score is their product with an item's key
    shared_scores: Tensor | None = None  # [items], where every user gets the same

    def __init__(
        self, model: "Model", histories: Histories, score: Callable[[Tensor | None], Tensor]
    ) -> None:
        self.model, self.histories, self._score = model, histories, score

    def scores(self, items: Tensor | None) -> Tensor:
        """On the model's device: of `items` [B, P], or of every item."""
        items = None if items is None else items.to(self.model.device)
        return self.model.finite(self._score(items).float())

    def sources(self, eligible: Eligibility, k: int) -> dict[str, np.ndarray]:
        """The candidates that the model finds itself: by source, [B, any], padded with UNKNOWN."""
        return {}

    def ranked(
        self, candidates: Candidates, eligible: Eligibility, base_scores: Mapping[str, Tensor]
    ) -> Candidates:
        """The candidates with the model's scores, for which it may weigh its base models'."""
        return self.model.rescored(candidates, self.scores(candidates.items).cpu())


Reader = Callable[[Histories], Query]


class Model(nn.Module, ABC):
    # Whether an item with no event can be scored from a mean of other items' rows.
    supports_cold_start: ClassVar[bool] = False
    # How many of its best-scored items a model with a second pass needs to see.
    rerank_depth = 0
    # Whether `chances` gives chances of a click, which have one scale for all users.
    gives_chances: ClassVar[bool] = False
    counts: Counts | None = None  # of a night, for a model that reads them

    def __init__(self, config: ModelConfig, users: Entities, items: Entities) -> None:
        super().__init__()
        self.config = config
        self.users = users
        self.items = items

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    def placed(self, device: torch.device) -> Self:
        """A network moves to the device. Counts stay on the CPU, where NumPy reads them."""
        return self.to(device) if isinstance(self, Network) else self

    @abstractmethod
    def scorer(self) -> Scorer:
        """A function that scores batches. It is valid until the weights change."""

    def reader(self) -> Reader:
        """A function that reads batches of users. It is valid until the weights change."""
        scorer = self.scorer()
        return lambda histories: Query(self, histories, partial(scorer, histories))

    @property
    def base_weights(self) -> dict[str, float]:
        """The other models whose scores it weighs."""
        return {}

    def retrieval(self, others: Collection[str], discovery: bool) -> dict[str, int]:
        """How many candidates it takes from which other models."""
        return self.config.retrieval(others, discovery)

    def can_score(self, histories: Histories) -> np.ndarray:
        """Which rows have enough to go on; the others get the fallback."""
        return histories.clicks.lengths > 0

    def finite(self, scores: Tensor) -> Tensor:
        if not scores.sum().isfinite():
            raise NotFiniteError(f"{type(self).__name__} gave a score that is not finite.")
        return scores

    def rescored(self, candidates: Candidates, scores: Tensor) -> Candidates:
        """The candidates with new scores; excluded items stay excluded."""
        scores = self.finite(scores.where(candidates.mask, 0))
        return candidates._replace(scores=scores.where(candidates.mask, -torch.inf))

    def chances(self, ranked: Candidates) -> Tensor:
        """[B, P]: what is published for the scores, in the same order."""
        return ranked.scores

    def log_chances(self, ranked: Candidates) -> Tensor:
        """[B, P]: the scores as logs of the chance of a click, up to a constant for each user."""
        return ranked.scores

    def settings(self) -> dict[str, Any]:
        """The settings to record with this model's metrics."""
        return self.config.model_dump(mode="json")

    @property
    def lacks_counts(self) -> bool:
        """Whether it must be given counts before it can score."""
        return False

    def with_counts(self, counts: Counts | None) -> Self:
        """The same learned weights on these counts, if it reads any."""
        return self

    def recounted(self, data: Dataset, counter: CountsOf = count_data) -> Self:
        """The same learned weights, with any counts made anew on `data`."""
        return self

    def grown(self, users: Entities, items: Entities) -> Self:
        """A copy for vocabularies that continue this model's; new rows start untrained."""
        model = type(self)(self.config, users, items)
        tensors = model.state_dict()
        for name, old in ((name, each.cpu()) for name, each in self.state_dict().items()):
            follows_log = tensors[name].ndim != old.ndim or tensors[name].numel() < old.numel()
            if follows_log:
                tensors[name] = old
            else:
                tensors[name][tuple(slice(size) for size in old.shape)] = old
        model.load_state_dict(tensors)
        return model


class CountingModel(Model):
    """A model that is computed in one pass."""

    @abstractmethod
    def count(self, histories: Histories) -> None: ...

    def counted_on(self, data: Dataset) -> Self:
        """A new model, counted on `data`, that knows just the items with an event there.

        Known items keep their order, which breaks ties. The rest are left to the cold start.
        """
        has_event = set(data.items.vocabulary.lookup(np.unique(data.histories.items)))
        kept = Vocabulary(id_ for id_ in self.items.vocabulary.ids if id_ in has_event)
        data = data.continuing(self.users, replace(self.items, vocabulary=kept))
        model = type(self)(self.config, data.users, data.items)
        model.count(data.histories)
        return model.eval()


class Network(Model):
    """A model that the trainer fits."""

    config: TrainingConfig
    # Whether bfloat16 pays on a CPU that has it; it does for large matrix products only.
    cpu_bfloat16: ClassVar[bool] = False

    def count(self, histories: Histories) -> None:
        """Count what training needs of the whole log; `batches` may get only some of it."""

    @abstractmethod
    def batches(self, histories: Histories, exclude_seen: bool) -> Epochs:
        """Prepare the data once; the result draws one epoch from a generator."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...

    def forward(self, batch: Any) -> Tensor:  # what data-parallel training hooks into
        return self.loss(batch)


class Reranker(ABC):
    """A model whose list depends on which items stand beside each other."""

    @abstractmethod
    def rerank(self, candidates: Candidates, k: int) -> Tensor:
        """New scores [B, P] for a list of K."""


class Embedding(ABC):
    """A model that embeds items, which gives neighbours, interests and reasons."""

    @abstractmethod
    def embeddings(self) -> Tensor:  # -> [items, D]
        ...

    def explainer(self) -> Explainer:
        """A function that weighs each user's clicks. It is valid until the weights change."""
        vectors = F.normalize(self.embeddings(), dim=1).cpu()

        def influences(clicks: Histories, items: Tensor) -> Tensor:
            own, weights = clicks.fading(int(clicks.lengths.max()), HALF_LIFE_CLICKS)
            return vectors[items] @ (vectors[own] * torch.from_numpy(weights)[..., None]).mT

        return influences


class InnerProduct(Model):
    """A model whose score is a user's vector times an item's key, which an index can search."""

    @abstractmethod
    def keys(self) -> Tensor:  # -> [items, D]
        ...

    @abstractmethod
    def queries(self, histories: Histories) -> Tensor:  # -> [B, D]
        ...

    def scorer(self) -> Scorer:
        read = self.reader()
        return lambda histories, items: read(histories).scores(items)

    def reader(self) -> Reader:
        keys = self.keys()

        def score(vectors: Tensor, items: Tensor | None) -> Tensor:
            if items is None:
                return vectors @ keys.T
            return (F.embedding(items, keys) @ vectors[:, :, None])[:, :, 0]

        def read(histories: Histories) -> Query:
            query = Query(self, histories, partial(score, vectors := self.queries(histories)))
            query.vectors = vectors
            return query

        return read


class ClickEstimator(ABC):
    """A model that can also tell a click from a non-click, which AUC measures."""

    @abstractmethod
    def click_logits(self, histories: Histories, first: np.ndarray, frozen: bool) -> np.ndarray:
        """One logit for each row's events from its position `first` on.

        An event's history is what precedes it or, if `frozen`, only what precedes `first`.
        """
