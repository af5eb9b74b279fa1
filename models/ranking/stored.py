"""A linear score, as a module that a model's file can hold."""

import json
from collections.abc import Mapping

import torch
from torch import Tensor

from models.resizing import Resizing


class Weights(Resizing):
    """The weights are stored with their names."""

    text: Tensor  # the names, as JSON
    vector: Tensor

    def __init__(self, weights: Mapping[str, float]) -> None:
        super().__init__()
        text = bytearray(json.dumps(list(weights)), "ascii")
        self.register_buffer("text", torch.frombuffer(text, dtype=torch.uint8))
        self.register_buffer("vector", torch.tensor(list(weights.values()), dtype=torch.float32))

    @classmethod
    def of(cls, names: list[str] | tuple[str, ...], vector: Tensor) -> "Weights":
        return cls(dict(zip(names, vector.tolist(), strict=True)))

    @property
    def names(self) -> list[str]:
        return json.loads(self.text.numpy().tobytes())

    def by_name(self) -> dict[str, float]:
        return dict(zip(self.names, self.vector.tolist(), strict=True))

    def forward(self, features: Tensor) -> Tensor:  # [..., names] -> [...]
        if features.dim() == 3:  # `@` would first copy them, as they lie feature by feature
            return torch.bmm(self.vector.expand(len(features), 1, -1), features.mT)[:, 0]
        return features @ self.vector
