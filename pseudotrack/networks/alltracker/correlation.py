"""How alike each cell of the anchor frame is to the 9 x 9 cells around its estimate, at five scales."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pseudotrack.networks.layers import spare_columns
from pseudotrack.networks.patches import correlate_patches, sample_patches

LEVELS, RADIUS = 5, 4
CHANNELS = LEVELS * (2 * RADIUS + 1) ** 2
# A level is compared with the anchor in all pairs, which is several times faster, only up to this size.
# Beyond it, memory would grow with the square of the frames' area.
_MAX_ALL_PAIRS_CELLS = 4096


class Correlation:
    def __init__(self, anchor: Tensor, maps: Tensor, length: int) -> None:
        """From the anchor (h, w, C) and a window's maps (F, h, w, C). The last one fills it to `length`."""
        height, width, channels = anchor.shape
        rows, columns = (torch.arange(side, device=maps.device) for side in (height, width))
        self._cells = torch.cartesian_prod(rows, columns).flip(-1)
        self._anchor = anchor.flatten(0, 1) * channels**-0.5
        frames = torch.arange(length, device=maps.device).clamp(max=len(maps) - 1)
        self._volume_numbers = frames[:, None] * height * width + torch.arange(
            height * width, device=maps.device
        )
        self._levels: list[Tensor] = []
        self._volumes: list[Tensor] = []
        for level in range(LEVELS):
            size = height >> level, width >> level
            if level:
                maps = F.adaptive_avg_pool2d(maps.permute(0, 3, 1, 2), size).permute(0, 2, 3, 1)
            if size[0] * size[1] > _MAX_ALL_PAIRS_CELLS:
                self._levels.append(maps[frames])
            else:
                anchors = self._anchor.expand(len(maps), -1, -1)
                self._volumes.append(anchors.bmm(maps.flatten(1, 2).mT).view(1, -1, *size, 1))

    def __call__(self, motion: Tensor) -> Tensor:
        """Displacements (S, h, w, 2) in cells -> (S, h, w, 405), with zeros up to 408 on a GPU."""
        places = [(motion.flatten(1, 2) + self._cells)[None] / 2**level for level in range(LEVELS)]
        templates = self._anchor[None, :, None]
        fine = [
            correlate_patches(maps[None], xy.transpose(1, 2), templates, RADIUS).transpose(1, 2)
            for maps, xy in zip(self._levels, places, strict=False)
        ]
        coarse = [
            sample_patches(volumes, self._volume_numbers[None], xy, RADIUS)
            for volumes, xy in zip(self._volumes, places[len(fine) :], strict=True)
        ]
        likeness = self._anchor.new_empty(*motion.shape[:3], CHANNELS + spare_columns(CHANNELS, motion))
        likeness[..., CHANNELS:] = 0
        slots = likeness.flatten(1, 2)[..., :CHANNELS].unflatten(-1, (LEVELS, -1, 2 * RADIUS + 1))
        for slot, patches in zip(slots.unbind(2), fine + coarse, strict=True):
            slot.copy_(patches[0, ..., 0].mT)  # a patch's samples are listed column by column
        return likeness
