from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from models.config import DataSize, ModelConfig, Probability, Range, SearchSpace, TrainingConfig
from models.ctr.config import CTRConfig

# How far a model trades accuracy away is the user's choice, and so in no search space.


class DPPConfig(CTRConfig):
    theta: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """Lower is more diverse."""
    pool: PositiveInt = 100
    """DeepFM's best, which are re-ranked."""


class SPRConfig(TrainingConfig):
    search_space: ClassVar[SearchSpace] = {
        "learning_rate": Range(0.002, 0.05, log=True),
        "weight_decay": Range(0.1, 10, log=True, relative=True),
        "non_click_share": Range(0.0, 0.8),
        "width": (16, 32, 64),
    }

    patience: PositiveInt = 3
    batch_events: PositiveInt = 1024
    learning_rate: PositiveFloat = 0.01

    width: PositiveInt = 32
    """As above."""
    alpha: NonNegativeFloat = 0.5
    """A pair weighs (the negative's popularity + 1) to this power."""
    non_click_share: Probability = 0.3
    """Of the negatives; the rest are unseen items."""

    def defaults_for(self, size: DataSize) -> dict[str, Any]:
        return {"weight_decay": min(self.decay_over(12, size.clicks / self.batch_events), 0.1)}


class AuralistConfig(ModelConfig):
    search_space: ClassVar[SearchSpace] = {
        "topics": (8, 16, 32, 64),
        "prior": Range(0.01, 2.0, log=True),
        "max_length": (10, 25, 50, 100),
    }

    topics: PositiveInt = 32
    prior: PositiveFloat = 0.1
    iterations: PositiveInt = 60
    """Of the LDA."""
    diversity_weight: Annotated[float, Field(ge=0, le=0.5)] = 0.05
    declustering_weight: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    """Of the ranks by topic diversity and by low clustering."""
    max_length: PositiveInt = 50
    pool: PositiveInt = 200
    """The best by topic cosine to the last `max_length` clicks, which are re-ranked."""
