"""The feature pyramid of all CoTracker models."""

import torch.nn.functional as F
from torch import Tensor

from pseudotrack.networks.cotracker.config import LEVELS, STRIDE, CoTrackerConfig
from pseudotrack.networks.residual import ResidualEncoder


class Encoder(ResidualEncoder):
    def __init__(self, config: CoTrackerConfig, unit_length: bool) -> None:
        super().__init__(config.stages, config.channels, STRIDE)
        self.unit_length = unit_length

    def forward(self, images: Tensor) -> list[Tensor]:  # type: ignore[override]
        """(F, 3, H, W) -> levels (F, W / 4, H / 4, C), each half as large as the last.

        The maps are transposed, because CoTracker lists the samples of a patch column by column.
        """
        cells = super().forward(images).transpose(1, 2).contiguous()
        levels = [F.normalize(cells, dim=-1, eps=1e-6).to(images.dtype) if self.unit_length else cells]
        for _ in range(LEVELS - 1):
            levels.append(F.avg_pool2d(levels[-1].permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1))
        return levels
