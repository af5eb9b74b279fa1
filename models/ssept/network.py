"""The causal transformer. B: users, L: positions, D: dim, H: heads."""

from collections.abc import Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers import dropout
from models.ssept.config import SSEPTConfig


class Block(nn.Module):
    def __init__(self, config: SSEPTConfig) -> None:
        super().__init__()
        dim = config.item_width + config.user_width
        self.heads = config.heads
        self.rate = config.dropout
        self.attention_norm = nn.LayerNorm(dim)
        self.query = nn.Linear(dim, dim, bias=False)
        self.key_value = nn.Linear(dim, 2 * dim, bias=False)
        self.forward_norm = nn.LayerNorm(dim)
        self.expand = nn.Linear(dim, dim * (1 + config.gated))
        self.gates = nn.Linear(dim, 2 * dim) if config.gated else None
        self.contract = nn.Linear(dim, dim)

    def forward(self, states: Tensor, bias: Tensor, only: Tensor | None) -> Tensor:
        """[B, L, D] -> [B, L, D], or [B, 1, D] for just the position `only` [B] of each row."""
        normed = self.attention_norm(states)
        keys, values = self.key_value(normed).chunk(2, dim=-1)
        if only is not None:
            rows = torch.arange(len(only), device=only.device)
            states, normed = states[rows, only, None], normed[rows, only, None]
            bias = bias[:, only, None].transpose(0, 1)  # [B, H, 1, L]
        attended = self._attend(self.query(normed), keys, values, bias)
        attention_gate, forward_gate = self._gates(states)
        states = states + attention_gate * dropout(attended, self.rate, self.training)
        hidden = self.expand(self.forward_norm(states))
        hidden = hidden.relu() if self.gates is None else _swiglu(hidden)
        hidden = self.contract(dropout(hidden, self.rate, self.training))
        return states + forward_gate * dropout(hidden, self.rate, self.training)

    def _gates(self, states: Tensor) -> Sequence[Tensor | float]:
        """How much of each sublayer's output joins the states."""
        return (1, 1) if self.gates is None else self.gates(states).sigmoid().chunk(2, dim=-1)

    def terms(self, states: Tensor, bias: Tensor, only: Tensor) -> Tensor:
        """[B, L, D]: what each position adds to the position `only`, before the feed-forward."""
        rows, normed = torch.arange(len(only), device=only.device), self.attention_norm(states)
        keys, values = (
            part.unflatten(-1, (self.heads, -1)) for part in self.key_value(normed).chunk(2, dim=-1)
        )
        query = self.query(normed[rows, only]).unflatten(-1, (self.heads, -1))
        logits = (keys * query[:, None]).sum(dim=-1) * keys.shape[-1] ** -0.5  # [B, L, H]
        attention = (logits + bias[:, only].permute(1, 2, 0)).softmax(dim=1)
        terms = (attention[..., None] * values).flatten(2)
        terms *= self._gates(states[rows, only, None])[0]
        terms[rows, only] += states[rows, only]
        return terms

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


def _swiglu(hidden: Tensor) -> Tensor:
    gate, values = hidden.chunk(2, dim=-1)
    return F.silu(gate) * values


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
        for block, bias in zip(self.blocks, self._biases(states), strict=True):
            states = block(states, bias, only if block is self.blocks[-1] else None)
        return self.norm(states)

    def terms(self, states: Tensor, only: Tensor) -> Tensor:
        """[B, L, D]: the last block's output at `only`, split by the position that it came from."""
        *biases, last_bias = self._biases(states)
        for block, bias in zip(self.blocks, biases, strict=False):
            states = block(states, bias, None)
        terms = cast(Block, self.blocks[-1]).terms(states, last_bias, only)
        return (terms - terms.mean(dim=-1, keepdim=True)) * self.norm.weight

    def _biases(self, states: Tensor) -> list[Tensor]:
        """For each block, [H or 1, L, L]."""
        steps = torch.arange(states.shape[1], device=states.device)
        distance = (steps[:, None] - steps)[None]
        causal = torch.where(distance < 0, -torch.inf, 0.0)
        if self.slopes is None:
            return [causal] * len(self.blocks)
        log_distance = distance.clamp(min=0).log1p()
        return [causal - slopes[:, None, None] * log_distance for slopes in self.slopes]
