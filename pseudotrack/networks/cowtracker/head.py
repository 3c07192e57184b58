"""The warping head: pull each frame back onto the reference by the motion so far, compare, and correct."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.cowtracker.sizes import Sizes
from pseudotrack.networks.cowtracker.video_transformer import VideoTransformer
from pseudotrack.networks.layers import blockwise


class WarpingHead(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width = sizes.state_width
        self.first_state = nn.Conv2d(2 * width, width, 1)
        self.compare = nn.Conv2d(3 * width + 2, width, 1)
        self.transformer = VideoTransformer(width, sizes.video_width, sizes.video_levels)
        self.next_state = nn.Conv2d(width // 2 + width, width, 1)
        self.correction = _read_out(width, 4)
        self.upsampling_logits = _read_out(width, 9 * 2 * 2)

    def forward(self, reference: Tensor, features: Tensor, iterations: int) -> Tensor:
        """Where the cells of `reference` (1, C, h, w) are in `features` (T, C, h, w).

        Returns (T, 4, 2h, 2w) float32: dx and dy in pixels, then the visibility and confidence logits.
        """
        count, _, height, width = features.shape
        largest = 3 * features[0].numel()
        reference = reference.expand_as(features)
        state = self.first_state(torch.cat([reference, features], 1))
        # Motion stays in float32: bfloat16 has steps of 2 beyond 256.
        motion = torch.zeros(count, height, width, 2, device=features.device).permute(0, 3, 1, 2)
        for _ in range(iterations):
            compared = blockwise(self._compare, reference, features, state, motion, item_size=largest)
            state = self.next_state(torch.cat([self.transformer(compared), state], 1))
            step, logits = blockwise(self.correction, state, item_size=largest).float().split(2, 1)
            motion = motion + step
        return blockwise(self._upsample, torch.cat([2 * motion, logits], 1), state, item_size=largest)

    def _compare(self, reference: Tensor, features: Tensor, state: Tensor, motion: Tensor) -> Tensor:
        parts = [reference, warp(features, motion), state, motion.to(state.dtype)]
        # Joined with the channels last, which `cat` keeps only if every part already is so.
        return self.compare(torch.cat([part.permute(0, 2, 3, 1) for part in parts], -1).permute(0, 3, 1, 2))

    def _upsample(self, field: Tensor, state: Tensor) -> Tensor:
        """Each pixel is a learnt convex blend of the 3 x 3 cells around its own."""
        count, channels, height, width = field.shape
        shares = (self.upsampling_logits(state).float() / 4).reshape(count, 1, 9, 4, -1).softmax(2)
        neighbours = F.unfold(field, 3, padding=1).view(count, channels, 9, 1, -1)
        return F.pixel_shuffle((shares * neighbours).sum(2).reshape(count, -1, height, width), 2)


def warp(maps: Tensor, motion: Tensor) -> Tensor:
    """(T, C, h, w) sampled at each cell plus its `motion` (T, 2, h, w), with zeros beyond the border."""
    height, width = maps.shape[2:]
    columns, rows = (torch.arange(side, device=maps.device) for side in (width, height))
    x, y = motion[:, 0] + columns, motion[:, 1] + rows[:, None]
    grid = torch.stack([2 * x / (width - 1) - 1, 2 * y / (height - 1) - 1], -1)
    return F.grid_sample(maps.float(), grid, align_corners=True).to(maps.dtype)


def _read_out(width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(width, 2 * width, 3, padding=1), nn.ReLU(inplace=True), nn.Conv2d(2 * width, outputs, 1)
    )
