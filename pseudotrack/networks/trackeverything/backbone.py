"""DINOv3: a vision transformer whose patches know their place by rotation alone."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.vit import HEAD_WIDTH, Block, Rotation, to_tokens

PATCH = 16
_REGISTERS = 4
_TAPS = 4


def default_periods() -> Tensor:
    count = HEAD_WIDTH // 4
    return 100 ** (torch.arange(count) / count)


class Backbone(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, PATCH, PATCH)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.registers = nn.Parameter(torch.zeros(1, _REGISTERS, width))
        self.blocks = nn.ModuleList(Block(width, 1e-5, layer_scale=True) for _ in range(layers))
        self.norm = nn.LayerNorm(width, 1e-5)
        # Not a buffer: it must stay float32 when the weights are cast. A checkpoint may replace it.
        with torch.device("cpu"):
            self.periods = default_periods()

    def forward(self, images: Tensor) -> list[Tensor]:
        """(T, 3, H, W) -> the patch tokens (T, H/16 * W/16, width) after each quarter of the blocks."""
        patches = self.patches(images)
        rotation = Rotation(self._angles(*patches.shape[2:]).to(images.device), images.dtype)
        prefix = torch.cat([self.class_token, self.registers], 1).expand(len(images), -1, -1)
        tokens = torch.cat([prefix, to_tokens(patches)], 1)
        taps = []
        for count, block in enumerate(self.blocks, 1):
            tokens = block(tokens, rotation)
            if count % (len(self.blocks) // _TAPS) == 0:
                taps.append(self.norm(tokens[:, 1 + _REGISTERS :]))
        return taps

    def _angles(self, rows: int, columns: int) -> Tensor:
        """(tokens, 1, 32): half from a patch's row, half from its column, and none for the prefix."""
        centres = torch.cartesian_prod(*((2 * torch.arange(n) + 1) / n - 1 for n in (rows, columns)))
        angles = (2 * math.pi * centres[..., None] / self.periods).flatten(1)
        return F.pad(angles, (0, 0, 1 + _REGISTERS, 0))[:, None]
