"""AllTracker's layers and its ConvNeXt encoder. All maps are (frames, h, w, C)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.layers import Compilable, Mlp, attend, blockwise, linear_of_parts, split_heads

_EPSILON = 1e-6
_HEADS = 8


def convolve(layer: nn.Module, maps: Tensor) -> Tensor:
    return layer(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Pointwise(nn.Conv2d):
    """A 1 x 1 convolution of several maps joined, as a matrix product."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def forward(self, *parts: Tensor) -> Tensor:
        return linear_of_parts(parts, self.weight.flatten(1), self.bias)


class SpaceBlock(Compilable):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.filter = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, _EPSILON)
        self.mlp = Mlp(width, 4 * width)
        self.layer_scale = nn.Parameter(torch.ones(width, 1, 1))

    def forward(self, maps: Tensor) -> Tensor:
        return blockwise(self._update, maps, item_size=4 * maps[0].numel())

    def _update(self, maps: Tensor) -> Tensor:
        return maps.addcmul(self.mlp(self.norm(convolve(self.filter, maps))), self.layer_scale.flatten())


class TimeBlock(Compilable):
    """Attention between the frames of each cell."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)
        self.mlp = Mlp(width, 4 * width, gelu="tanh")
        self.layer_scale = nn.Parameter(torch.ones(width, 1))

    def forward(self, maps: Tensor) -> Tensor:
        cells = maps.flatten(1, 2).transpose(0, 1)
        updated = blockwise(self._update, cells, item_size=4 * cells[0].numel())
        return updated.transpose(0, 1).contiguous().view(maps.shape)

    def _update(self, cells: Tensor) -> Tensor:
        """(cells, frames, C) -> the same. In memory the frames stay outermost, which spares two copies."""
        tokens = cells.transpose(0, 1)
        normed = F.layer_norm(tokens, tokens.shape[-1:], eps=_EPSILON)
        queries = split_heads(self.query(normed).transpose(0, 1), _HEADS)
        keys, values = split_heads(self.key_value(normed).transpose(0, 1), 2 * _HEADS).chunk(2, 1)
        mixed = tokens + self.output(attend(queries, keys, values)).transpose(0, 1)
        mixed = self.mlp(F.layer_norm(mixed, mixed.shape[-1:], eps=_EPSILON)).add_(mixed)
        return tokens.addcmul(mixed, self.layer_scale.flatten()).transpose(0, 1)


class ConvNext(nn.Module):
    """The first three stages of ConvNeXt-T, with the third kept at a stride of 8."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.entries = nn.ModuleList(
            [
                nn.Conv2d(3, 96, 4, stride=4),
                nn.Conv2d(96, 192, 2, stride=2),
                nn.Conv2d(192, 384, 3, padding=2, dilation=2),
            ]
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width, _EPSILON) for width in (96, 96, 192))
        self.stages = nn.ModuleList(
            nn.Sequential(*(SpaceBlock(width) for _ in range(depth)))
            for width, depth in ((96, 3), (192, 3), (384, 9))
        )
        self.features = Pointwise(384, channels)

    def forward(self, images: Tensor) -> Tensor:
        """(F, 3, H, W) -> (F, H / 8, W / 8, C)."""
        maps = self.stages[0](self.norms[0](self.entries[0](images).permute(0, 2, 3, 1)))
        for stage in (1, 2):
            maps = self.stages[stage](convolve(self.entries[stage], self.norms[stage](maps)))
        return self.features(maps)
