from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from models.config import DataSize, DropoutRate, Probability, TrainingConfig

FULL_SOFTMAX_MAX_ITEMS = 8_000


class SSEPTConfig(TrainingConfig):
    presets: ClassVar[dict[str, dict[str, Any]]] = {}

    preset: Literal["paper", "sasrec"] | None = None

    item_width: PositiveInt = 64
    user_width: NonNegativeInt = 16
    blocks: PositiveInt = 2
    heads: PositiveInt = 1
    max_length: PositiveInt = 200
    dropout: DropoutRate = 0.2
    input_dropout: DropoutRate = 0.2

    loss: Literal["auto", "softmax", "sampled_softmax", "bce"] = "auto"
    negatives: PositiveInt = 1024
    mask_seen: bool = True

    replace_user: Probability = 0.9
    replace_input: Probability = 0.01
    replace_output: Probability = 0.01
    graph_ratio: Annotated[float, Field(ge=1)] = 1
    window_probability: Probability = 0.3

    item_features: bool = False
    time_gaps: bool = False
    recency_days: PositiveFloat | None = None
    distance_bias: bool = True

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        width = self.item_width + self.user_width
        if width % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide item_width + user_width ({width})")
        return self

    def defaults_for(self, size: DataSize) -> dict[str, Any]:
        return {"negatives": 1} if self.loss == "bce" else {}

    def loss_for(self, items: int) -> str:
        if self.loss != "auto":
            return self.loss
        return "softmax" if items <= FULL_SOFTMAX_MAX_ITEMS else "sampled_softmax"
