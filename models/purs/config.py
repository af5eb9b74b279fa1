from typing import Any, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from models.config import DataSize, DropoutRate, TrainingConfig


class PURSConfig(TrainingConfig):
    patience: PositiveInt = 2
    batch_events: PositiveInt = 1024
    learning_rate: PositiveFloat = 0.005

    width: PositiveInt = 32
    max_length: PositiveInt = 24
    recent: PositiveInt = 10
    block: PositiveInt = 16
    dropout: DropoutRate = 0.2
    negatives: NonNegativeInt = 4
    reconstruction_weight: NonNegativeFloat = 0.1
    candidates: PositiveInt | Literal["all"] = 300

    def defaults_for(self, size: DataSize) -> dict[str, Any]:
        return {
            "epochs": min(max(5_000_000 // size.clicks, 2), 10),
            "weight_decay": min(self.decay_over(6, size.clicks / self.batch_events), 0.1),
        }

    def shortlist(self) -> tuple[str, int] | None:
        return None if self.candidates == "all" else ("ssept", self.candidates)
