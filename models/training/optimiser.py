"""Adam for a whole network: fused for small tensors, row by row for large tables."""

from typing import Any

import torch
from torch import Tensor, nn

from models.config import TrainingConfig

BETAS = (0.9, 0.98)


class Optimiser:
    def __init__(self, network: nn.Module, config: TrainingConfig) -> None:
        self.parameters = dict(network.named_parameters())
        tables = [module for module in network.modules() if isinstance(module, nn.Embedding)]
        sparse = [table.weight for table in tables if table.sparse]
        large = set(sparse)
        dense = [p for p in self.parameters.values() if p.numel() and p not in large]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in dense if p.ndim > 1], "weight_decay": config.weight_decay},
            {"params": [p for p in dense if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, betas=BETAS, fused=True)
        ]
        if sparse:
            self.parts.append(torch.optim.SparseAdam(sparse, betas=BETAS))

    def step(self, rate: float) -> None:
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = rate
            part.step()
        for parameter in self.parameters.values():
            parameter.grad = None

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": torch.as_tensor(value)
            for name, parameter in self.parameters.items()
            for part in self.parts
            for key, value in part.state.get(parameter, {}).items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for full_name, value in tensors.items():
            name, key = full_name.split("/")
            parameter = self.parameters[name]
            if any(
                parameter is own for group in self.parts[0].param_groups for own in group["params"]
            ):
                self.parts[0].state[parameter][key] = value.to(parameter.device, copy=True)
            else:  # SparseAdam counts its steps in a plain integer
                moved = value.item() if key == "step" else value.to(parameter.device, copy=True)
                self.parts[1].state[parameter][key] = moved
