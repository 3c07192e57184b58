"""VGGT's backbone: DINOv2 on each frame, then attention within frames and across the clip in turn."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.vit import HEAD_WIDTH, Block, Rotation, imagenet_normalised, to_maps, to_tokens

PATCH = 14
_POSITION_GRID = (37, 37)
_REGISTERS = 4
_SPECIAL_TOKENS = 1 + _REGISTERS


class Encoder(nn.Module):
    """DINOv2 with registers."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, PATCH, stride=PATCH)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.registers = nn.Parameter(torch.zeros(1, _REGISTERS, width))
        self.positions = nn.Parameter(torch.zeros(1, 1 + _POSITION_GRID[0] * _POSITION_GRID[1], width))
        self.mask_token = nn.Parameter(torch.zeros(1, width))  # in the checkpoint, and never used
        self.blocks = nn.Sequential(*(Block(width, eps=1e-6, layer_scale=True) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, eps=1e-6)

    def forward(self, images: Tensor) -> Tensor:
        """(T, 3, H, W) float32 in [0, 1] -> (T, H/14 * W/14, width)."""
        patches = self.patches(imagenet_normalised(images).to(self.positions.dtype))
        table = to_maps(self.positions[:, 1:], _POSITION_GRID).float()
        patches += F.interpolate(table, patches.shape[2:], mode="bicubic", antialias=True)
        special = torch.cat([self.class_token + self.positions[:, :1], self.registers], 1)
        tokens = torch.cat([special.expand(len(images), -1, -1), to_tokens(patches)], 1)
        return self.norm(self.blocks(tokens)[:, _SPECIAL_TOKENS:])


class Aggregator(nn.Module):
    def __init__(self, width: int, tapped_pairs: tuple[int, ...]) -> None:
        super().__init__()
        self.tapped_pairs = tapped_pairs
        # On the axis of length 2, entry 0 is for the first frame and entry 1 for every other.
        self.camera_token = nn.Parameter(torch.zeros(1, 2, 1, width))
        self.register_token = nn.Parameter(torch.zeros(1, 2, _REGISTERS, width))
        # Attention over the whole clip is most of the work, and has one shape for each length of a run.
        self.frame_blocks, self.global_blocks = (
            nn.ModuleList(
                Block(width, eps=1e-5, layer_scale=True, qk_norm=True, few_shapes=over_the_clip)
                for _ in range(tapped_pairs[-1] + 1)
            )
            for over_the_clip in (False, True)
        )

    def forward(self, patches: Tensor, grid: tuple[int, int]) -> list[Tensor]:
        """(T, h * w, width) -> four taps (T, h * w, 2 * width)."""
        count = len(patches)
        role = torch.arange(count, device=patches.device).clamp(max=1)
        special = torch.cat([self.camera_token, self.register_token], 2)[0, role]
        tokens = torch.cat([special, patches], 1)
        angles = _angles(grid, patches.device)
        in_frame, in_clip = Rotation(angles, tokens.dtype), Rotation(angles.repeat(count, 1, 1), tokens.dtype)
        taps = []
        for pair, (frame_block, global_block) in enumerate(
            zip(self.frame_blocks, self.global_blocks, strict=True)
        ):
            halfway = frame_block(tokens, in_frame)
            tokens = global_block(halfway.flatten(0, 1)[None], in_clip).view_as(halfway)
            if pair in self.tapped_pairs:
                taps.append(torch.cat([halfway[:, _SPECIAL_TOKENS:], tokens[:, _SPECIAL_TOKENS:]], -1))
        return taps


def _angles(grid: tuple[int, int], device: torch.device) -> Tensor:
    """(5 + h * w, 2, 16): for the row, then the column. Patches count from 1; special tokens are at 0."""
    cells = torch.cartesian_prod(*(torch.arange(1, side + 1, device=device) for side in grid))
    steps = HEAD_WIDTH // 4
    frequencies = 100 ** (-torch.arange(steps, device=device) / steps)
    return F.pad(cells, (0, 0, _SPECIAL_TOKENS, 0))[..., None] * frequencies
