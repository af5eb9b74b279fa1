"""The causal transformer. B: users, L: positions, D: width, H: heads."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers import dropout
from models.ssept.config import SSEPTConfig


class Block(nn.Module):
    def __init__(self, config: SSEPTConfig) -> None:
        super().__init__()
        width = config.item_width + config.user_width
        self.heads = config.heads
        self.rate = config.dropout
        self.attention_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.forward_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, width)
        self.contract = nn.Linear(width, width)

    def forward(self, states: Tensor, bias: Tensor, only: Tensor | None) -> Tensor:
        """[B, L, D] -> [B, L, D], or [B, 1, D] for just the position `only` [B] of each row."""
        normed = self.attention_norm(states)
        keys, values = self.key_value(normed).chunk(2, dim=-1)
        if only is not None:
            rows = torch.arange(len(only), device=only.device)
            states, normed = states[rows, only, None], normed[rows, only, None]
            bias = bias[:, only, None].transpose(0, 1)  # [B, H, 1, L]
        attended = self._attend(self.query(normed), keys, values, bias)
        states = states + dropout(attended, self.rate, self.training)
        hidden = dropout(self.expand(self.forward_norm(states)).relu(), self.rate, self.training)
        return states + dropout(self.contract(hidden), self.rate, self.training)

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        queries, keys, values = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (queries, keys, values)
        )
        bias = bias.to(queries.dtype)
        if queries.is_cuda:
            mixed = F.scaled_dot_product_attention(queries, keys, values, bias)
        else:  # at these lengths two plain products beat the CPU's fused kernel
            logits = (queries * queries.shape[-1] ** -0.5) @ keys.mT
            mixed = logits.add_(bias).softmax(-1) @ values
        return mixed.transpose(1, 2).flatten(2)


class Transformer(nn.Module):
    """Rows are padded on the right, so the causal mask alone keeps attention off the padding."""

    def __init__(self, config: SSEPTConfig) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))
        self.norm = nn.LayerNorm(config.item_width + config.user_width)
        # Each head's liking for an event falls as a power of how far back it is.
        self.slopes = (
            nn.Parameter(torch.linspace(1.5, 0.5, config.heads).repeat(config.blocks, 1))
            if config.distance_bias
            else None
        )

    def forward(self, states: Tensor, only: Tensor | None = None) -> Tensor:
        steps = torch.arange(states.shape[1], device=states.device)
        distance = (steps[:, None] - steps)[None]  # [1, L, L]
        causal = torch.where(distance < 0, -torch.inf, 0.0)
        log_distance = distance.clamp(min=0).log1p()
        for depth, block in enumerate(self.blocks):
            bias = causal
            if self.slopes is not None:
                bias = causal - self.slopes[depth, :, None, None] * log_distance
            states = block(states, bias, only if depth == len(self.blocks) - 1 else None)
        return self.norm(states)
