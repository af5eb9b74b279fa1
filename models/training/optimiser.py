"""Adam or SGD for a whole network: at once for small tensors, row by row for large tables."""

from typing import Any

import torch
from torch import Tensor, nn

from models.config import TrainingConfig

BETAS = (0.9, 0.98)
# Lazy Adam stops a row's momentum between its uses, so each use has to move it further.
LAZY_RATE_FACTOR = 4.0
# Unlike Adam's, the size of a plain SGD step follows the gradient's, which needs a bound.
SGD_MAX_NORM = 1.0


class Optimiser:
    def __init__(self, network: nn.Module, config: TrainingConfig) -> None:
        self.parameters = dict(network.named_parameters())
        tables = (module for module in network.modules() if isinstance(module, nn.Embedding))
        self.large: set[Tensor] = {table.weight for table in tables if table.sparse}
        self.weight_decay, self.decay_owed = config.weight_decay, 1.0
        small = [p for p in self.parameters.values() if p.numel() and p not in self.large]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in small if p.ndim > 1], "weight_decay": config.weight_decay},
            {"params": [p for p in small if p.ndim <= 1], "weight_decay": 0.0},
        ]
        large = [{"params": list(self.large)}]
        self.dense: torch.optim.Optimizer
        self.lazy: torch.optim.Optimizer
        if config.optimiser == "sgd":
            self.dense, self.lazy = torch.optim.SGD(groups), torch.optim.SGD(large)
            self.clipped, self.lazy_factor = small, 1.0
        else:
            self.dense = torch.optim.AdamW(groups, betas=BETAS, fused=True)
            self.lazy = torch.optim.SparseAdam(large, betas=BETAS)
            self.clipped, self.lazy_factor = [], LAZY_RATE_FACTOR

    def step(self, rate: float) -> None:
        if self.clipped:
            nn.utils.clip_grad_norm_(self.clipped, SGD_MAX_NORM)
        for part, factor in ((self.dense, 1.0), (self.lazy, self.lazy_factor)):
            for group in part.param_groups:
                group["lr"] = rate * factor
            part.step()
        self.decay_owed *= 1 - rate * self.weight_decay
        for parameter in self.parameters.values():
            parameter.grad = None

    @torch.no_grad()
    def decay_large_tables(self) -> None:
        """Apply at once the weight decay of all the steps since the last call."""
        for table in self.large:
            table.mul_(self.decay_owed)
        self.decay_owed = 1.0

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": torch.as_tensor(value)
            for name, parameter in self.parameters.items()
            for part in (self.dense, self.lazy)
            for key, value in part.state.get(parameter, {}).items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for full_name, value in tensors.items():
            name, key = full_name.split("/")
            parameter = self.parameters[name]
            is_large = parameter in self.large
            state = (self.lazy if is_large else self.dense).state[parameter]
            # SparseAdam counts its steps in a plain integer.
            state[key] = value.item() if is_large and key == "step" else value.to(parameter.device)
