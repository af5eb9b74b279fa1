"""What all model settings share. Config modules import no PyTorch, so they load quickly."""

from collections.abc import Collection
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Probability = Annotated[float, Field(ge=0, le=1)]
DropoutRate = Annotated[float, Field(ge=0, le=0.95)]
CATCH_UP_RECENCY = 2 / 7  # of `recency_days`
FEWEST_EPOCHS, MOST_EPOCHS = 3, 200
GPU_CORES = 20  # a guess at the number of cores that a GPU does the work of
BASELINES = ("din", "deepfm", "wide_deep", "pnn", "spr", "auralist", "dpp", "hom_lin")
SHORT_HISTORY = 20  # mean clicks a user
LARGE_CATALOGUE = 100_000  # items


class DataSize(NamedTuple):
    users: int
    items: int
    clicks: int
    horizon_days: int | None = None  # what the lists are for; None on a per-user split
    on_gpu: bool = False

    @property
    def targets(self) -> int:
        """The clicks that follow another of their user's."""
        return max(self.clicks - self.users, 1)

    @property
    def has_short_histories(self) -> bool:
        return self.clicks < SHORT_HISTORY * self.users


def budget_scale(size: DataSize) -> float:
    """A default budget over that of a million clicks. On a large log the counts gain more."""
    millions = size.targets / 1e6
    return min(millions**0.3, millions**0.1)


class Range(NamedTuple):
    low: float
    high: float
    log: bool = False
    relative: bool = False  # to the config's own value, for a setting that follows the log's size


# What `nightrec tune` may try for a setting: any number in a range, or one of some choices.
SearchSpace = dict[str, Range | tuple[Any, ...]]


class ModelConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    search_space: ClassVar[SearchSpace] = {}

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return cls.presets.get(str(given.get("preset")), {}) | given
        return given

    def defaults_for(self, size: DataSize) -> dict[str, Any]:
        """The settings that depend on the data's size."""
        return {}

    def sized_for(self, size: DataSize) -> Self:
        """Settle every setting that neither the user nor a preset gave."""
        return self.model_validate(self.defaults_for(size) | self.model_dump(exclude_unset=True))

    def retrieval(self, others: Collection[str], discovery: bool = False) -> dict[str, int]:
        """How many candidates to take from which other models; empty to score every item."""
        return {}

    def counts_horizon(self, days: int | None) -> int | None:
        """Of the counts that it reads, if any, where the lists are for this many days."""
        return None

    def base_models(self, others: Collection[str]) -> list[str]:
        """The other models whose scores it weighs. They are trained before this one."""
        return []


class TrainingConfig(ModelConfig):
    epochs: PositiveInt = 30
    """The most that the stage `fit` runs."""
    epoch_share: Annotated[float, Field(gt=0, le=1)] = 1
    """An epoch takes this share of its batches, drawn anew each time."""
    patience: PositiveInt = 5
    min_gain: NonNegativeFloat = 0
    """`fit` stops after `patience` epochs that do not raise validation NDCG@10 (plus AUC, where
    there is one) by this share."""
    batch_events: PositiveInt = 2048
    learning_rate: PositiveFloat = 0.003
    """Sized to about 256 steps an epoch for SSE-PT; a GPU gets larger batches."""
    optimiser: Literal["adam", "sgd"] = "adam"
    """AdamW, or SGD with gradients clipped to a norm of 1. Both have 30 steps of warm-up."""
    schedule: Literal["linear", "exponential"] = "linear"
    final_rate_share: Probability = 1.0
    """The rate falls to this share of itself."""
    weight_decay: NonNegativeFloat = 0.0
    """Sized to forget over a few epochs, whatever the log's size."""
    averaging: Probability = 0.15
    """The kept weights are an average over this last share of the training; 0 turns it off."""
    continue_share: Annotated[float, Field(gt=0, le=1)] = 0.15
    """A later stage runs this share of `fit`'s epochs, or the share of its events that are new."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is bfloat16 on a GPU that has it and, for SSE-PT, on a CPU with AVX-512 BF16. Weights
    and scores are always float32."""

    @model_validator(mode="after")
    def _rate_lasts(self) -> Self:
        if self.schedule == "exponential" and not self.final_rate_share:
            raise ValueError("an exponential schedule needs a final_rate_share above 0")
        return self

    def decay_over(self, epochs: float, steps_per_epoch: float) -> float:
        """The weight decay that forgets in this many epochs; a fixed one would wipe a large log."""
        return float(f"{1 / (self.learning_rate * steps_per_epoch * epochs):.3g}")

    def continued(self, epochs: int) -> Self:
        """The settings for going on from trained weights."""
        falling = {"schedule": "linear", "final_rate_share": 0.0}
        rate = self.learning_rate / 2
        return self.model_copy(update={"epochs": epochs, "learning_rate": rate} | falling)

    def catching_up(self, epochs: int) -> Self:
        """The same, when a whole window of the log is new to them."""
        return self.continued(epochs)


# The papers' objective: the very next event, from items alone.
NEXT_EVENT = {"recency_days": None, "next_days_share": 0, "trend_weight": 0, "event_marks": False}


class SequenceConfig(TrainingConfig):
    """For a network that reads histories. On a split by time it learns what the next days hold."""

    minutes: PositiveFloat | None = None
    """The [budget](#a-networks-budget) of processor time for a cold night, which sets `epochs` and
    `epoch_share`."""
    recency_days: PositiveFloat | None = None
    """A target's weight halves in this time, down to a tenth."""
    thinning: bool = True
    """An epoch samples the old targets. Sized: off for short histories, whose lists it harms."""
    horizon_days: PositiveInt = 7
    """`evaluation.days`."""
    next_days_share: Probability = 0
    """The share of targets that are drawn from the horizon that begins with the user's next visit.
    Where lists exclude seen items, only first-time items are drawn."""
    trend_weight: NonNegativeFloat = 0
    """Each logit gains this times the item's log popularity before the target's day."""
    event_marks: bool = False
    """Each event says whether it is a non-click, its weight, and whether it opens a basket. Without
    it SSE-PT reads only clicks."""

    def defaults_for(self, size: DataSize) -> dict[str, Any]:
        if size.horizon_days is None:
            return {}
        return {
            "recency_days": 2 * size.horizon_days,
            "thinning": not size.has_short_histories,
            "horizon_days": size.horizon_days,
            "next_days_share": 0.8,
            "trend_weight": 0.7,
            "event_marks": True,
        }

    def within_budget(
        self, size: DataSize, settings: dict[str, Any], minutes: float | None, seconds: float
    ) -> dict[str, Any]:
        """The `settings` with as many of their epochs as `minutes` pay for, at `seconds` a target.

        It goes by an estimate and not by the clock, so that a night always gives the same weights.
        """
        is_given = "epochs" in self.model_fields_set
        if not (minutes := self.minutes or (None if is_given else minutes)):
            return settings
        stages = 1 + 2 * settings.get("continue_share", self.continue_share)
        affordable = (
            60 * minutes / (stages * size.targets * seconds / (GPU_CORES if size.on_gpu else 1))
        )
        most = MOST_EPOCHS if self.minutes else settings["epochs"]
        epochs = self.epochs if is_given else min(max(round(affordable), FEWEST_EPOCHS), most)
        share = affordable / epochs if affordable < epochs - 0.5 else 1
        return settings | {
            "minutes": float(f"{minutes:.2g}"),
            "epochs": epochs,
            "epoch_share": float(f"{share:.2g}"),
        }

    def catching_up(self, epochs: int) -> Self:
        """The newest items matter most and are untrained, so their days get the full rate."""
        if self.recency_days is None:
            return self.continued(epochs)
        days = self.recency_days * CATCH_UP_RECENCY
        fresh = {"learning_rate": self.learning_rate, "recency_days": days}
        return self.continued(epochs).model_copy(update=fresh)
