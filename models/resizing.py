"""A module for learned parts whose shapes follow the data."""

from typing import Any

import torch
from torch import nn


class Resizing(nn.Module):
    """Its buffers are the loaded ones, whatever their names and shapes. It has no submodules."""

    def _load_from_state_dict(self, *given: Any, **named: Any) -> None:
        stored, prefix = given[:2]
        for key, tensor in stored.items():
            if key.startswith(prefix):
                self.register_buffer(key.removeprefix(prefix), torch.empty_like(tensor))
        super()._load_from_state_dict(*given, **named)
