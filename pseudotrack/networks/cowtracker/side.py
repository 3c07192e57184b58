"""The side network: a small U-Net that supplies the fine detail which the backbone's patches lose."""

import torch.nn.functional as F
from torch import Tensor, nn


class SideNetwork(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.stem = _Unit(3, 64, kernel=7, stride=2)
        self.down = nn.ModuleList(
            [_Unit(64, 64), _Unit(64, 128, stride=2), _Unit(128, 256, stride=2), _Unit(256, 512, stride=2)]
        )
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in (256, 128, 64))
        self.up = nn.ModuleList([_Unit(256, 256), _Unit(128, 128), _Unit(64, outputs)])

    def forward(self, images: Tensor) -> Tensor:
        """(T, 3, H, W) in [0, 1], not normalised -> (T, outputs, H/2, W/2)."""
        levels = [self.stem(images)]
        for unit in self.down:
            levels.append(unit(levels[-1]))
        maps = levels.pop()
        for enlarge, unit in zip(self.enlarge, self.up, strict=True):
            maps = unit(levels.pop() + enlarge(maps))
        return maps


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2)
        self.second = nn.Conv2d(outputs, outputs, 3, padding=1)
        same_shape = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if same_shape else nn.Conv2d(inputs, outputs, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return self.second(F.gelu(self.first(F.gelu(maps)))).add_(self.shortcut(maps))
