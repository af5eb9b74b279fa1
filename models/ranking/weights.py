from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Weights(nn.Module):
    """A linear score. Each weight is a buffer, so that weights are stored by name."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = names
        self.set(torch.zeros(len(names)))

    def vector(self) -> Tensor:  # -> [names]
        return torch.stack([self.get_buffer(name) for name in self.names])

    def set(self, vector: Tensor) -> None:
        for name, weight in zip(self.names, vector, strict=True):
            self.register_buffer(name, weight.clone())

    def forward(self, features: Tensor) -> Tensor:  # [..., names] -> [...]
        return features @ self.vector()
