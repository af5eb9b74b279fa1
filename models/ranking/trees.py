"""LightGBM's trees as a part of a model."""

from functools import lru_cache
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from models.features.counts import Resizing

if TYPE_CHECKING:
    from lightgbm import Booster


class Trees(Resizing):
    """They are stored in LightGBM's text format, which names their features."""

    text: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("text", torch.zeros(0, dtype=torch.uint8))

    @property
    def is_grown(self) -> bool:
        return len(self.text) > 0

    @property
    def booster(self) -> "Booster":
        return _parsed(self.text.numpy().tobytes())

    def set(self, booster: "Booster") -> None:
        self.text = torch.frombuffer(
            bytearray(booster.model_to_string(), "utf-8"), dtype=torch.uint8
        )

    def forward(self, features: Tensor, names: list[str]) -> Tensor:  # [N, names] -> [N]
        if not len(features):  # LightGBM refuses it
            return torch.zeros(0)
        booster = self.booster
        rows = features[:, [names.index(name) for name in booster.feature_name()]].numpy()
        scores = booster.predict(rows, raw_score=True, num_threads=torch.get_num_threads())
        return torch.tensor(scores, dtype=torch.float32)


@lru_cache(maxsize=4)
def _parsed(text: bytes) -> "Booster":
    from lightgbm import Booster  # it is slow to import, and a small log has no trees

    return Booster(model_str=text.decode())
