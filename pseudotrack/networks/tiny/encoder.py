"""A light encoder with two outputs: fine features for precision, and distinctive ones for search."""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.initial import normal

STRIDES = (2, 4)
_CONTRAST_WINDOW = 7
_CONTRAST_FLOOR = 0.03  # about four grey levels: fainter detail is mostly noise


class TinyEncoder(nn.Module):
    def __init__(self, widths: tuple[int, int, int], channels: tuple[int, int]) -> None:
        """`widths` at strides 2, 4 and 8; `channels` of the two outputs."""
        super().__init__()
        half, quarter, eighth = widths
        self.to_half = nn.Sequential(_convolution(4, half, 5, stride=2), nn.ReLU(True), _Residual(half))
        self.to_quarter = nn.Sequential(
            _convolution(half, quarter, stride=2), nn.ReLU(True), _Residual(quarter)
        )
        self.to_eighth = nn.Sequential(
            _convolution(quarter, eighth, stride=2),
            nn.ReLU(True),
            _Residual(eighth),
            _Residual(eighth, dilation=2),
            _Residual(eighth),
            _convolution(eighth, quarter, 1),
        )
        self.merge = _Residual(quarter)
        self.search = _convolution(quarter, channels[1], 1)
        self.fine = _convolution(half, channels[0], 1)
        self.fine_context = _convolution(quarter, channels[0], 1)

    def forward(self, images: Tensor) -> list[Tensor]:
        """(F, 3, H, W) -> unit vectors (F, H / stride, W / stride, C) at each of the strides."""
        half = self.to_half(_with_local_contrast(images))
        quarter = self.to_quarter(half)
        quarter = self.merge(quarter + _doubled(self.to_eighth(quarter), quarter))
        fine = self.fine(half) + _doubled(self.fine_context(quarter), half)
        # In float32 whatever the precision: what is read from them are similarities within 0.01 of 1.
        return [_unit(maps.permute(0, 2, 3, 1).float()) for maps in (fine, self.search(quarter))]


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.convolution = _convolution(width, width, dilation=dilation)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.convolution(maps).relu_()


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation)
    normal(layer.weight, inputs**-0.5 / kernel)
    nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return layer


def _with_local_contrast(images: Tensor) -> Tensor:
    """Add a channel in which faint texture is as strong as any, so that it need not be learnt."""
    grey = reduce(torch.add, images.float().split(1, 1)) / 3
    detail = grey - _local_mean(grey)
    contrast = detail / (_local_mean(detail.abs()) + _CONTRAST_FLOOR)
    return torch.cat([part.permute(0, 2, 3, 1) for part in (images, contrast.to(images.dtype))], -1).permute(
        0, 3, 1, 2
    )


def _local_mean(maps: Tensor) -> Tensor:
    """A box filter, as sums of shifted views: pooling is slow on a single channel."""
    maps = F.pad(maps, [_CONTRAST_WINDOW // 2] * 4, mode="replicate")
    for axis in (2, 3):
        maps = reduce(torch.add, maps.unfold(axis, _CONTRAST_WINDOW, 1).unbind(-1))
    return maps / _CONTRAST_WINDOW**2


def _doubled(maps: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=2, mode="bilinear")[..., : like.shape[2], : like.shape[3]]


def _unit(vectors: Tensor) -> Tensor:
    return vectors * ((vectors * vectors).sum(-1, keepdim=True) + 1e-6).rsqrt()
