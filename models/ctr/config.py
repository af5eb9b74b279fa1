from collections.abc import Collection
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from models.config import (
    LARGE_CATALOGUE,
    DataSize,
    DropoutRate,
    Probability,
    Range,
    SearchSpace,
    SequenceConfig,
    budget_scale,
)

SECONDS_A_TARGET = 60e-6  # on a core of 2.6 GHz; twice that where the tables are large


class CTRConfig(SequenceConfig):
    search_space: ClassVar[SearchSpace] = {
        "learning_rate": Range(0.001, 0.02, log=True),
        "weight_decay": Range(0.1, 10, log=True, relative=True),
        "dropout": Range(0.0, 0.5),
        "width": (16, 32, 48),
    }

    patience: PositiveInt = 2
    batch_events: PositiveInt = 1024
    learning_rate: PositiveFloat = 0.005
    """As above."""

    width: PositiveInt = 32
    """Of the embeddings."""
    feature_width: PositiveInt | None = None
    """How many numbers and categories of the user and item files it reads, the commonest first."""
    max_length: PositiveInt = 24
    """The events before a block that are read, and the clicks that are clustered."""
    recent: PositiveInt = 10
    """The paper's K: the events before each target that are read."""
    block: PositiveInt = 16
    """Targets that share one state and one clustering. Both end before the block, also when AUC is
    measured."""
    dropout: DropoutRate = 0.2
    """On the user's state."""
    user_dropout: Probability = 0
    """The chance that a block trains without the user's id, which would learn the targets by
    heart."""
    negatives: NonNegativeInt = 4
    """Unseen items for each target. 0 trains on rated items alone, as the paper does."""
    candidates: PositiveInt | Literal["all"] = 300
    """How many of SSE-PT's best it ranks; without `ssept`, all. In validation it ranks `popular`'s,
    as the two train side by side. Sized: 100 for more than 100,000 items."""

    def defaults_for(self, size: DataSize) -> dict[str, Any]:
        batch = self.batch_events
        if size.on_gpu and "batch_events" not in self.model_fields_set:  # 1,000 steps an epoch
            batch *= min(max(size.clicks // 1000 // batch, 1), 16)
        settings = super().defaults_for(size) | {
            "batch_events": batch,
            "feature_width": 512,
            "epochs": min(max(5_000_000 // size.clicks, 2), 10),
            "weight_decay": min(self.decay_over(6, size.clicks / batch), 0.1),
        }
        if size.items > LARGE_CATALOGUE:  # SSE-PT's search then costs by how deep it goes
            settings["candidates"] = 100
        minutes = 3 * budget_scale(size) if size.horizon_days and not self.is_papers else None
        seconds = SECONDS_A_TARGET * (2 if size.items > LARGE_CATALOGUE else 1)
        return self.within_budget(size, settings, minutes, seconds)

    @property
    def is_papers(self) -> bool:
        return getattr(self, "preset", None) == "paper"

    def retrieval(self, others: Collection[str], discovery: bool = False) -> dict[str, int]:
        return {"ssept": self.candidates} if self.candidates != "all" and "ssept" in others else {}
