"""The blocks that every transformer here is made of."""

from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn


class Mlp(nn.Module):
    def __init__(
        self, inputs: int, hidden: int, outputs: int | None = None, gelu: Literal["none", "tanh"] = "none"
    ) -> None:
        super().__init__()
        self.expand = nn.Linear(inputs, hidden)
        self.project = nn.Linear(hidden, outputs or inputs)
        self.gelu = gelu

    def forward(self, tokens: Tensor) -> Tensor:
        return self.project(F.gelu(self.expand(tokens), approximate=self.gelu))


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    """(B, L, heads * D) -> (B, heads, L, D)."""
    return tokens.unflatten(-1, (heads, -1)).transpose(-3, -2)


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
    """Fused attention on (B, heads, L, D) -> (B, L, heads * D). `mask` is true where attending is allowed."""
    return F.scaled_dot_product_attention(queries, keys, values, mask).transpose(-3, -2).flatten(-2)
