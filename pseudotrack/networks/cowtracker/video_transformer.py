"""The transformer inside the warping loop, which attends within frames and along time."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.dpt import Dpt
from pseudotrack.networks.layers import blockwise
from pseudotrack.networks.vit import Block, to_maps, to_tokens

_PATCH = 4
_POSITION_GRID = (8, 8)
_TIME_TABLE_ROWS = 256
_SPATIAL_BLOCKS = 12
_TAPPED_BLOCKS = (2, 5, 8, 11)


class VideoTransformer(nn.Module):
    def __init__(self, inputs: int, width: int, level_widths: tuple[int, ...]) -> None:
        super().__init__()
        self.patches = nn.Conv2d(inputs, width, _PATCH, stride=_PATCH)
        self.positions = nn.Parameter(torch.zeros(1, _POSITION_GRID[0] * _POSITION_GRID[1], width))
        self.spatial_blocks = nn.ModuleList(Block(width, eps=1e-6) for _ in range(_SPATIAL_BLOCKS))
        self.temporal_blocks = nn.ModuleList(Block(width, eps=1e-5) for _ in range(_SPATIAL_BLOCKS // 2))
        self.decoder = Dpt(width, level_widths, inputs, inputs // 2, rectified_skip=False)

    def forward(self, maps: Tensor) -> Tensor:
        """(T, inputs, h, w) -> (T, inputs / 2, h, w)."""
        count, _, height, width = maps.shape
        grid = (height // _PATCH, width // _PATCH)
        places = F.interpolate(to_maps(self.positions, _POSITION_GRID).float(), grid, mode="bicubic")
        tokens = to_tokens(self.patches(maps))
        tokens += _time_code(count, tokens.shape[-1], maps.device)[:, None]
        tokens += to_tokens(places)
        taps = []
        for index, block in enumerate(self.spatial_blocks):
            tokens = block(tokens)
            if index % 2 and count > 1:
                along_time = self.temporal_blocks[index // 2](tokens.transpose(0, 1).contiguous())
                tokens = along_time.transpose(0, 1).contiguous()
            if index in _TAPPED_BLOCKS:
                taps.append(to_maps(tokens, grid))
        return blockwise(
            lambda *some: self.decoder(some, (height, width)), *taps, item_size=4 * maps[0].numel()
        )


def _time_code(count: int, width: int, device: torch.device) -> Tensor:
    """(count, width): a fixed table of sinusoids, stretched over the clip."""
    frequencies = 10000 ** -(torch.arange(0, width, 2, dtype=torch.float64) / width)
    angles = frequencies[:, None] * torch.arange(_TIME_TABLE_ROWS)
    table = torch.cat([angles.sin(), angles.cos()]).float()
    return F.interpolate(table[None], count, mode="linear")[0].T.to(device)
