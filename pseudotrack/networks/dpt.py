"""The DPT decoder: four layers of a transformer's tokens become one finer map."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

# From our names to the usual ones, for a network's name table.
DPT_NAMES = (
    (r"\.levels\.(\d)\.project\.", r".projects.\1."),
    (r"\.levels\.(\d)\.rescale\.", r".resize_layers.\1."),
    *((rf"\.levels\.{index}\.adapt\.", f".scratch.layer{index + 1}_rn.") for index in range(4)),
    *((rf"\.levels\.{index}\.", f".scratch.refinenet{index + 1}.") for index in range(4)),
    (r"\.lateral_unit\.", ".resConfUnit1."),
    (r"\.fusion_unit\.", ".resConfUnit2."),
    (r"(refinenet\d)\.mix\.", r"\1.out_conv."),
    (r"\.smooth\.", ".scratch.output_conv1."),
)


class Dpt(nn.Module):
    def __init__(
        self, inputs: int, level_widths: Sequence[int], width: int, outputs: int, rectified_skip: bool
    ) -> None:
        """`rectified_skip` is VGGT's variant, whose in-place ReLU also changed the skip connections."""
        super().__init__()
        self.levels = nn.ModuleList(
            _Level(index, inputs, level_width, width, rectified_skip)
            for index, level_width in enumerate(level_widths)
        )
        self.smooth = nn.Conv2d(width, outputs, 3, padding=1)

    def forward(self, taps: Sequence[Tensor], size: tuple[int, int]) -> Tensor:
        """Four maps (B, inputs, h, w), shallowest first -> (B, outputs, *size)."""
        height, width = taps[0].shape[2:]
        fused = None
        for level, tap, scale in zip(self.levels[::-1], taps[::-1], (1, 2, 4, 8), strict=True):
            fused = _resize(level(tap, fused), (scale * height, scale * width))
        return _resize(self.smooth(fused), size)


class _Level(nn.Module):
    """Brings one tap to 4, 2, 1 or 1/2 times its size, and fuses it with what the coarser levels gave."""

    def __init__(self, index: int, inputs: int, level_width: int, width: int, rectified_skip: bool) -> None:
        super().__init__()
        self.project = nn.Conv2d(inputs, level_width, 1)
        self.rescale = _rescaling(index, level_width)
        self.adapt = nn.Conv2d(level_width, width, 3, padding=1, bias=False)
        if index < 3:
            self.lateral_unit = _ResidualUnit(width, rectified_skip)
        self.fusion_unit = _ResidualUnit(width, rectified_skip)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, tap: Tensor, coarser: Tensor | None) -> Tensor:
        maps = self.adapt(self.rescale(self.project(tap)))
        if coarser is not None:
            maps = coarser + self.lateral_unit(maps)
        # DPT mixes after enlarging. The two commute, and here there is a quarter of the work.
        return self.mix(self.fusion_unit(maps))


class _ResidualUnit(nn.Module):
    def __init__(self, width: int, rectified_skip: bool) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, 3, padding=1)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1)
        self.rectified_skip = rectified_skip

    def forward(self, maps: Tensor) -> Tensor:
        rectified = maps.relu()
        return self.conv2(self.conv1(rectified).relu_()).add_(rectified if self.rectified_skip else maps)


def _rescaling(index: int, width: int) -> nn.Module:
    if index < 2:
        factor = 4 >> index
        return nn.ConvTranspose2d(width, width, factor, stride=factor)
    return nn.Identity() if index == 2 else nn.Conv2d(width, width, 3, stride=2, padding=1)


def _resize(maps: Tensor, size: tuple[int, int]) -> Tensor:
    return F.interpolate(maps, size, mode="bilinear", align_corners=True)
