"""A small network on the features, which corrects the linear score where they interact."""

import torch
import torch.nn.functional as F
from torch import Tensor

from models.resizing import Resizing

WIDTHS = (64, 32, 1)
MAX_STANDARD_SCORE = 6


class Perceptron(Resizing):
    """Until it is fitted it has no inputs, and corrects nothing."""

    mean: Tensor  # [features]
    spread: Tensor

    def __init__(self, features: int = 0) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        for layer, shape in enumerate(zip(WIDTHS, (features, *WIDTHS), strict=False)):
            self.register_buffer(f"weight_{layer}", torch.zeros(shape))
            self.register_buffer(f"bias_{layer}", torch.zeros(shape[0]))

    @property
    def layers(self) -> list[tuple[Tensor, Tensor]]:
        numbers = range(len(WIDTHS))
        return [(self.get_buffer(f"weight_{n}"), self.get_buffer(f"bias_{n}")) for n in numbers]

    def forward(self, features: Tensor) -> Tensor:  # [..., features] -> [...]
        if not len(self.mean):
            return features.new_zeros(features.shape[:-1])
        values = (features - self.mean).div_(self.spread)
        values = values.clamp_(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        *hidden, last = self.layers
        for layer in hidden:
            values = F.silu(F.linear(values, *layer))
        return F.linear(values, *last)[..., 0]
