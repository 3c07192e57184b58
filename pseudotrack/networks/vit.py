"""The pre-norm transformer block of DINO and its descendants, with heads 64 wide."""

import torch
from torch import Tensor, nn

from pseudotrack.networks.layers import Compilable, Mlp, attend, blockwise

HEAD_WIDTH = 64
# Work is split by the number of tokens, whatever the width: a layer needs many rows to pay for its weights.
_BLOCKING_WIDTH = 1280
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# From our names to those of timm and DINO, for a network's name table.
BLOCK_NAMES = (
    (r"\.attention_norm\.", ".norm1."),
    (r"\.mlp_norm\.", ".norm2."),
    (r"\.attention_scale$", ".ls1.gamma"),
    (r"\.mlp_scale$", ".ls2.gamma"),
    (r"\.attention\.output\.", ".attn.proj."),
    (r"\.attention\.(qkv|q_norm|k_norm)\.", r".attn.\1."),
    (r"\.mlp\.expand\.", ".mlp.fc1."),
    (r"\.mlp\.project\.", ".mlp.fc2."),
)


class Rotation:
    """Rotary position code for L tokens, from float32 angles (L, groups, n).

    A head divides into `groups` runs of 2n channels. In each, channel j turns with channel n + j.
    """

    def __init__(self, angles: Tensor, dtype: torch.dtype) -> None:
        cos, sin = angles.cos(), angles.sin()
        self._cos = torch.stack([cos, cos], -2)[:, None].to(dtype)
        self._sin = torch.stack([-sin, sin], -2)[:, None].to(dtype)

    def __call__(self, heads: Tensor) -> Tensor:
        """(B, L, heads, 64) -> the same."""
        pairs = heads.unflatten(-1, self._cos.shape[-3:])
        return torch.addcmul(pairs * self._cos, pairs.flip(-2), self._sin).flatten(-3)


class SelfAttention(nn.Module):
    def __init__(self, width: int, qk_norm: bool, few_shapes: bool = False) -> None:
        super().__init__()
        self.few_shapes = few_shapes
        self.qkv = nn.Linear(width, 3 * width)
        self.q_norm = nn.LayerNorm(HEAD_WIDTH) if qk_norm else nn.Identity()
        self.k_norm = nn.LayerNorm(HEAD_WIDTH) if qk_norm else nn.Identity()
        self.output = nn.Linear(width, width)

    def forward(self, tokens: Tensor, rotation: Rotation | None) -> Tensor:
        queries, keys, values = self.qkv(tokens).unflatten(-1, (3, -1, HEAD_WIDTH)).unbind(-3)
        queries, keys = self.q_norm(queries), self.k_norm(keys)
        if rotation:
            queries, keys = rotation(queries), rotation(keys)
        queries, keys, values = (each.transpose(1, 2) for each in (queries, keys, values))
        return self.output(attend(queries, keys, values, few_shapes=self.few_shapes))


class Block(Compilable):
    def __init__(
        self,
        width: int,
        eps: float,
        layer_scale: bool = False,
        qk_norm: bool = False,
        few_shapes: bool = False,
    ) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width, eps)
        self.attention = SelfAttention(width, qk_norm, few_shapes)
        self.attention_scale = nn.Parameter(torch.ones(width)) if layer_scale else None
        self.mlp_norm = nn.LayerNorm(width, eps)
        self.mlp = Mlp(width, 4 * width)
        self.mlp_scale = nn.Parameter(torch.ones(width)) if layer_scale else None

    def forward(self, tokens: Tensor, rotation: Rotation | None = None) -> Tensor:
        """(B, L, width) -> the same."""

        def update(block: Tensor) -> Tensor:
            block = _add(block, self.attention(self.attention_norm(block), rotation), self.attention_scale)
            return _add(block, self.mlp(self.mlp_norm(block)), self.mlp_scale)

        return blockwise(update, tokens, item_size=tokens.shape[1] * _BLOCKING_WIDTH)


def _add(tokens: Tensor, update: Tensor, scale: Tensor | None) -> Tensor:
    return tokens + update if scale is None else torch.addcmul(tokens, update, scale)


def imagenet_normalised(images: Tensor) -> Tensor:
    """(B, 3, H, W) in [0, 1] -> the same with ImageNet's mean and deviation removed."""
    mean, std = images.new_tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
    return (images - mean) / std


def to_tokens(maps: Tensor) -> Tensor:
    """(B, C, h, w) -> (B, h * w, C), row by row. Free for a channels-last map."""
    return maps.flatten(2).transpose(1, 2)


def to_maps(tokens: Tensor, grid: tuple[int, int]) -> Tensor:
    """(B, h * w, C) -> (B, C, h, w), channels-last."""
    return tokens.unflatten(1, grid).permute(0, 3, 1, 2)
