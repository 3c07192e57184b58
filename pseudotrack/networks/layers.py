"""The blocks that every network here is made of."""

import math
from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Numbers in a block's largest intermediate. On a CPU that stays in the cache; on a GPU it bounds memory.
_CPU_BLOCK, _GPU_BLOCK = 1 << 21, 1 << 28
_GELU_SLOPE = -math.sqrt(8 / math.pi) / math.log(2)


def blockwise(function: Callable[..., Tensor], *batches: Tensor, item_size: int) -> Tensor:
    """`function(*batches)`, a few items of the first axis at a time.

    `item_size` is how many numbers one item takes in the function's largest intermediate.
    """
    count = len(batches[0])
    most = max(1, (_CPU_BLOCK if batches[0].is_cpu else _GPU_BLOCK) // item_size)
    if count <= most:
        return function(*batches)
    blocks = zip(*(batch.tensor_split(math.ceil(count / most)) for batch in batches), strict=True)
    return torch.cat([function(*block) for block in blocks])


def tanh_gelu(values: Tensor) -> Tensor:
    """GELU in its tanh form. It may overwrite `values`."""
    if values.requires_grad or not values.is_cpu:
        return F.gelu(values, approximate="tanh")
    # As x / (1 + 2^(a x + b x^3)), which PyTorch's CPU kernels compute three times faster than tanh.
    exponent = torch.addcmul(values.new_tensor(_GELU_SLOPE), values, values, value=0.044715 * _GELU_SLOPE)
    return values.div_(exponent.mul_(values).exp2_().add_(1))


class Mlp(nn.Module):
    def __init__(
        self, inputs: int, hidden: int, outputs: int | None = None, gelu: Literal["none", "tanh"] = "none"
    ) -> None:
        super().__init__()
        self.expand = nn.Linear(inputs, hidden)
        self.project = nn.Linear(hidden, outputs or inputs)
        self.gelu = gelu

    def forward(self, tokens: Tensor) -> Tensor:
        activation = tanh_gelu if self.gelu == "tanh" else F.gelu
        return self.project(activation(self.expand(tokens)))


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    """(B, L, heads * D) -> (B, heads, L, D)."""
    return tokens.unflatten(-1, (heads, -1)).transpose(-3, -2)


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
    """Fused attention on (B, heads, L, D) -> (B, L, heads * D). `mask` is true where attending is allowed."""
    return F.scaled_dot_product_attention(queries, keys, values, mask).transpose(-3, -2).flatten(-2)


def resize_frames(frames: Tensor, size: tuple[int, int], antialias: bool = False) -> Tensor:
    """(T, H, W, 3) uint8 -> (T, 3, *size) float32 in [0, 1], channels-last, resized edge to edge."""

    def resize(block: Tensor) -> Tensor:
        images = block.permute(0, 3, 1, 2).float()
        return F.interpolate(images, size, mode="bilinear", antialias=antialias).div_(255)

    images = blockwise(resize, frames, item_size=frames[0].numel())
    return images.contiguous(memory_format=torch.channels_last)
