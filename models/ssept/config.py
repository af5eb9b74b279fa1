import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from models.config import DataSize, DropoutRate, Probability, TrainingConfig

FULL_SOFTMAX_MAX_ITEMS = 8_000
SHORT_HISTORY = 20  # mean clicks a user
WELL_KNOWN_ITEM = 200  # mean clicks an item

_NO_SSE = {"replace_user": 0, "replace_input": 0, "replace_output": 0}
_PAPER = {
    "item_width": 50,
    "user_width": 50,
    "blocks": 2,
    "heads": 1,
    "max_length": 200,
    "dropout": 0.2,
    "input_dropout": 0.2,
    "loss": "bce",
    "negatives": 1,
    "replace_user": 0.92,
    "replace_input": 0.1,
    "replace_output": 0.1,
    "window_probability": 0,
    "distance_bias": False,
    "item_features": False,
    "time_gaps": False,
    "recency_days": None,
    "learning_rate": 0.001,
    "batch_events": 128 * 100,  # 128 users, whose ML-1M windows hold about 100 events each
    "weight_decay": 0,
    "averaging": 0,
    "epochs": 200,
    "patience": 20,
}


class SSEPTConfig(TrainingConfig):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": _PAPER,
        "sasrec": _NO_SSE | {"user_width": 0, "window_probability": 0},
        "quick": {
            "blocks": 1,
            "heads": 1,
            "item_width": 64,
            "dropout": 0,
            "input_dropout": 0.1,
            "learning_rate": 0.006,
            "weight_decay": 0,
            "epochs": 8,
        },
    }

    preset: Literal["paper", "sasrec", "quick"] | None = None

    item_width: PositiveInt = 64
    user_width: NonNegativeInt = 16
    blocks: PositiveInt = 2
    heads: PositiveInt = 2
    max_length: PositiveInt = 200
    dropout: DropoutRate = 0.1
    input_dropout: DropoutRate = 0.2

    loss: Literal["auto", "softmax", "sampled_softmax", "bce"] = "auto"
    negatives: PositiveInt = 1024
    mask_seen: bool = True

    replace_user: Probability = 0.9
    replace_input: Probability = 0.01
    replace_output: Probability = 0.01
    graph_ratio: Annotated[float, Field(ge=1)] = 1
    window_probability: Probability = 0.6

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
        # About 256 steps an epoch, within what keeps a step efficient.
        batch = min(max(2 ** math.ceil(math.log2(size.events / 256)), 128), 2048)
        batch *= 4 if size.events > 10_000_000 else 1
        settings: dict[str, Any] = {
            "batch_events": batch,
            "epochs": min(max(30_000_000 // size.events, 4), 40),
        }
        decay_epochs = 7.0
        if size.events < SHORT_HISTORY * size.users:
            # Short histories say little each, and are soon learned by heart.
            settings |= {"blocks": 1, "max_length": 50, "dropout": 0.3, "input_dropout": 0.5}
            settings["replace_output"], decay_epochs = 0.1, 1.75
        elif size.events >= WELL_KNOWN_ITEM * size.items:
            settings["item_width"] = 128
        # Decay is set by the epochs over which it forgets, so it eases as the log grows.
        steps = max(size.events / batch, 200)
        settings["weight_decay"] = round(1 / (self.learning_rate * steps * decay_epochs), 4)
        if self.loss == "bce":
            settings["negatives"] = 1
        if "heads" in self.model_fields_set:
            settings.pop("item_width", None)  # the heads were checked against the plain width
        return settings

    def loss_for(self, items: int) -> str:
        if self.loss != "auto":
            return self.loss
        return "softmax" if items <= FULL_SOFTMAX_MAX_ITEMS else "sampled_softmax"
