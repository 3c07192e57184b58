"""The residual image encoder of the CoTracker models and of AllTracker's tiny one."""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.checkpoints import NameTable
from pseudotrack.networks.initial import normal
from pseudotrack.networks.layers import Compilable, is_eager_on_cpu
from pseudotrack.networks.norm import instance_norm

# For a network that holds one as `encoder`.
ENCODER_NAMES: NameTable = (
    (r"^encoder\.stem\.", "fnet.conv1."),
    *((rf"^encoder\.stages\.{stage}\.", f"fnet.layer{stage + 1}.") for stage in range(4)),
    (r"\.first\.", ".conv1."),
    (r"\.second\.", ".conv2."),
    (r"\.shortcut\.", ".downsample.0."),
    (r"^encoder\.fuse\.", "fnet.conv2."),
    (r"^encoder\.project\.", "fnet.conv3."),
)


class ResidualEncoder(Compilable):
    def __init__(self, widths: tuple[int, ...], channels: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.stem = _convolution(3, widths[0], 7, stride=2)
        self.stages = nn.ModuleList(
            nn.Sequential(_Unit(inputs, width, step), _Unit(width, width, 1))
            for inputs, width, step in zip((widths[0], *widths[:-1]), widths, (1, 2, 2, 2), strict=True)
        )
        self.fuse = _convolution(sum(widths), 2 * channels, 3)
        self.project = _convolution(2 * channels, channels, 1)

    def forward(self, images: Tensor) -> Tensor:
        """(F, 3, H, W) -> (F, H / stride, W / stride, C)."""
        size = images.shape[2] // self.stride, images.shape[3] // self.stride
        maps, resized = _normalised(self.stem, images).relu_(), []
        for stage in self.stages:
            maps = stage(maps)
            resized.append(_resize(maps, size))
        return self.project(_normalised(self.fuse, torch.cat(resized, 1)).relu_()).permute(0, 2, 3, 1)


class _Unit(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.first = _convolution(inputs, width, 3, stride)
        self.second = _convolution(width, width, 3)
        self.shortcut = _convolution(inputs, width, 1, stride) if stride > 1 else None

    def forward(self, maps: Tensor) -> Tensor:
        branch = _normalised(self.first, maps).relu_()
        branch = _normalised(self.second, branch).relu_()
        if self.shortcut is None:
            return maps + branch  # the official ReLU after this sum is idle: neither term is negative
        return (_normalised(self.shortcut, maps) + branch).relu_()


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
    normal(layer.weight, (2 / outputs) ** 0.5 / kernel)
    return layer


def _normalised(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    """The norm cancels the layer's bias, which a GPU would add in a pass of its own."""
    if is_eager_on_cpu(maps):
        return instance_norm(layer(maps))
    assert layer.bias is not None
    # It still gets its gradient of zero, for which distributed training waits.
    return instance_norm(F.conv2d(maps, layer.weight, None, layer.stride, layer.padding), bias=0 * layer.bias)


def _resize(maps: Tensor, size: tuple[int, int]) -> Tensor:
    if maps.shape[2:] == size:
        return maps
    # Autocast would work in float32. Only enlarging needs that, since its backward pass sums many terms.
    with torch.autocast(maps.device.type, enabled=False) if maps.shape[2] > size[0] else nullcontext():
        return F.interpolate(maps, size, mode="bilinear", align_corners=True).to(maps.dtype)
