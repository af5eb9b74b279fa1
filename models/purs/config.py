from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from models.config import DropoutRate, TrainingConfig


class PURSConfig(TrainingConfig):
    epochs: PositiveInt = 12
    patience: PositiveInt = 2
    batch_events: PositiveInt = 1024
    learning_rate: PositiveFloat = 0.005
    weight_decay: NonNegativeFloat = 0.1

    width: PositiveInt = 32
    max_length: PositiveInt = 24
    recent: PositiveInt = 10
    block: PositiveInt = 16
    dropout: DropoutRate = 0.2
    negatives: NonNegativeInt = 4
    reconstruction_weight: NonNegativeFloat = 0.1
    candidates: PositiveInt | Literal["all"] = 300

    def shortlist(self) -> tuple[str, int] | None:
        return None if self.candidates == "all" else ("ssept", self.candidates)
