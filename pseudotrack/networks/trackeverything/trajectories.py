"""The trajectory step: the whole path through the window, for the tokens that are followed."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.layers import attend, split_heads
from pseudotrack.networks.trackeverything.parts import Estimate, MotionHead, PlaceCode, TimeCode
from pseudotrack.networks.trackeverything.tokens import Tokens
from pseudotrack.networks.trackeverything.views import Views
from pseudotrack.networks.vit import HEAD_WIDTH, Block

# Tokens that are refined together. They do not interact, so this changes memory and speed alone.
_CPU_CHUNK, _GPU_CHUNK = 256, 8192


class Paths(NamedTuple):
    estimate: Estimate  # (N, L, ...)
    features: Tensor  # (N, L, width)
    summary: Tensor  # (N, width)


class CrossBlock(Block):
    """Summaries read from the whole cloud, whose keys and values are worked out once for all chunks."""

    attention_scale: nn.Parameter
    mlp_scale: nn.Parameter

    def __init__(self, width: int) -> None:
        super().__init__(width, 1e-6, layer_scale=True)
        self.context_norm = nn.LayerNorm(width, 1e-6)
        self.width = width

    def keys_and_values(self, cloud: Tensor) -> list[Tensor]:
        return [self._heads(self.context_norm(cloud), third) for third in (1, 2)]

    def read(self, summary: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """(N, width) -> the same."""
        gathered = attend(self._heads(self.attention_norm(summary), 0), keys, values)[0]
        summary = torch.addcmul(summary, self.attention.output(gathered), self.attention_scale)
        return torch.addcmul(summary, self.mlp(self.mlp_norm(summary)), self.mlp_scale)

    def _heads(self, tokens: Tensor, third: int) -> Tensor:
        weight, bias = (values.chunk(3)[third] for values in self.attention.qkv.parameters())
        return split_heads(F.linear(tokens[None], weight, bias), self.width // HEAD_WIDTH)


class TrajectoryStep(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.fuse = nn.Linear(3 * width, width)
        self.position_code, self.seen_code = PlaceCode(width), PlaceCode(width)
        self.time_code = TimeCode(width)
        self.blocks = nn.ModuleList(Block(width, 1e-6, layer_scale=True) for _ in range(layers))
        self.cross_blocks = nn.ModuleList(CrossBlock(width) for _ in range(layers))
        self.norm = nn.LayerNorm(width, 1e-6)
        self.head = MotionHead(width, width)

    def forward(self, tokens: Tokens, xyz: Tensor, features: Tensor, cloud: Tensor, views: Views) -> Paths:
        """Refine paths (N, L, 3) with their features (N, L, width), given the features of the whole cloud."""
        context = [block.keys_and_values(cloud) for block in self.cross_blocks]  # type: ignore[operator]
        estimate = Estimate(*(xyz.new_empty(shape) for shape in (xyz.shape, xyz.shape[:2], xyz.shape[:2])))
        refined = xyz.new_empty(len(xyz), 1 + len(views), cloud.shape[1], dtype=views.features.dtype)
        size = _CPU_CHUNK if xyz.is_cpu else _GPU_CHUNK
        for chunk in (slice(start, start + size) for start in range(0, len(xyz), size)):
            sequences = self._refine(tokens[chunk], xyz[chunk], features[chunk], context, views)
            for whole, part in zip(estimate, self.head(sequences[:, 1:], xyz[chunk]), strict=True):
                whole[chunk] = part
            refined[chunk] = sequences
        return Paths(estimate, refined[:, 1:], refined[:, 0])

    def _refine(
        self, tokens: Tokens, xyz: Tensor, features: Tensor, context: list[list[Tensor]], views: Views
    ) -> Tensor:
        """(n, 1 + L, width): each token's summary, then its frames."""
        seen_features, seen_points = views.look_up(xyz)
        appearance = tokens.appearance[:, None].expand_as(seen_features)
        frames = (
            self.position_code(xyz) + self.seen_code(seen_points) + self.time_code.of_frames(0, len(views))
        )
        frames += self.fuse(torch.cat([features, seen_features, appearance], -1))
        sequences = torch.cat([tokens.feature[:, None], frames], 1)
        for block, cross_block, cloud in zip(self.blocks, self.cross_blocks, context, strict=True):
            sequences = block(sequences)
            sequences[:, 0] = cross_block.read(sequences[:, 0], *cloud)  # type: ignore[operator]
        return self.norm(sequences)


def straight_paths(tokens: Tokens, length: int) -> Tensor:
    """(N, L, 3): at constant speed from source to position, or still if born in the last frame."""
    elapsed = torch.arange(length, device=tokens.birth.device) - tokens.birth[:, None]
    share = torch.where(elapsed[:, -1:] > 0, elapsed / elapsed[:, -1:], 0)
    return tokens.source[:, None] + (tokens.position - tokens.source)[:, None] * share[..., None]


def anchored_paths(tokens: Tokens, xyz: Tensor) -> Tensor:
    """Paths (N, L, 3) made to end at the position and, above all, to pass through the source at birth."""
    at_birth = torch.arange(xyz.shape[1], device=xyz.device) == tokens.birth[:, None]
    xyz = torch.cat([xyz[:, :-1], tokens.position[:, None]], 1)
    return torch.where(at_birth[..., None], tokens.source[:, None], xyz)
