"""A light U-Net with three outputs: fine features for precision, distinctive ones for search, and context."""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.initial import normal
from pseudotrack.networks.tiny.matching import unit

STRIDES = (2, 4, 8)
_CONTRAST_WINDOW = 7
_CONTRAST_FLOOR = 0.03  # about four grey levels: fainter detail is mostly noise


class Encoder(nn.Module):
    def __init__(self, widths: tuple[int, int, int, int], channels: tuple[int, int, int]) -> None:
        """`widths` at strides 2, 4, 8 and 16; `channels` of the three outputs."""
        super().__init__()
        half, quarter, eighth, sixteenth = widths
        self.to_half = stage(4, half, 1, kernel=5)
        self.to_quarter = stage(half, quarter, 1)
        self.to_eighth = stage(quarter, eighth, 2)
        self.to_sixteenth = nn.Sequential(*stage(eighth, sixteenth, 2), convolution(sixteenth, eighth, 1))
        self.merge_eighth = Residual(eighth)
        self.lateral = convolution(eighth, quarter, 1)
        self.merge_quarter = Residual(quarter, kernel=1)
        self.outputs = nn.ModuleList(nn.Linear(*sizes) for sizes in zip(widths, channels, strict=False))

    def forward(self, images: Tensor) -> list[Tensor]:
        """(F, 3, H, W) from -1 to 1 -> (F, H / stride, W / stride, C) at each of the strides."""
        half = self.to_half(with_local_contrast(images))
        quarter = self.to_quarter(half)
        eighth = self.to_eighth(quarter)
        eighth = self.merge_eighth(eighth + doubled(self.to_sixteenth(eighth), eighth))
        quarter = self.merge_quarter(quarter + doubled(self.lateral(eighth), quarter))
        # In float32 whatever the precision: what is read from them are similarities within 0.01 of 1.
        levels = zip(self.outputs, (half, quarter, eighth), strict=True)
        return [unit(output(maps.permute(0, 2, 3, 1)).float()) for output, maps in levels]


class Residual(nn.Module):
    def __init__(self, width: int, kernel: int = 3, dilation: int = 1) -> None:
        super().__init__()
        self.convolution = convolution(width, width, kernel, dilation=dilation)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.convolution(maps).relu_()


def stage(inputs: int, width: int, blocks: int, kernel: int = 3) -> nn.Sequential:
    """Halves the size. Cell i of the result is centred on cell 2i of the input."""
    halving = convolution(inputs, width, kernel, stride=2)
    return nn.Sequential(halving, nn.ReLU(True), *(Residual(width) for _ in range(blocks)))


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation)
    normal(layer.weight, inputs**-0.5 / kernel)
    nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return layer


def doubled(maps: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=2, mode="bilinear")[..., : like.shape[2], : like.shape[3]]


def with_local_contrast(images: Tensor) -> Tensor:
    """Add a channel in which faint texture is as strong as any, so that it need not be learnt."""
    colours = images.split(1, 1)
    grey = reduce(torch.add, (colour.float() for colour in colours)) / 3
    detail = grey - _local_mean(grey)
    contrast = detail / (_local_mean(detail.abs()) + _CONTRAST_FLOOR)
    # One channel at a time is the quick way to a channels-last result.
    return torch.stack([part[:, 0] for part in (*colours, contrast.to(images.dtype))], -1).permute(0, 3, 1, 2)


def _local_mean(maps: Tensor) -> Tensor:
    """A box filter, as sums of shifted views: pooling is slow on a single channel."""
    maps = F.pad(maps, [_CONTRAST_WINDOW // 2] * 4, mode="replicate")
    for axis in (2, 3):
        length = maps.shape[axis] - _CONTRAST_WINDOW + 1
        maps = reduce(torch.add, (maps.narrow(axis, start, length) for start in range(_CONTRAST_WINDOW)))
    return maps / _CONTRAST_WINDOW**2
