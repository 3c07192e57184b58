"""TAPIR's feature maps: a ResNet-18 with instance normalisation, and BootsTAPIR's extra convolutions."""

import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.layers import Compilable, blockwise, tanh_gelu
from pseudotrack.networks.norm import InstanceNorm


class Backbone(nn.Module):
    def __init__(self, widths: tuple[int, int, int], extra_blocks: int) -> None:
        super().__init__()
        stem, fine, coarse = widths
        self.stem = nn.Conv2d(3, stem, 7, stride=2, bias=False)
        self.groups = nn.Sequential(
            *(
                nn.Sequential(_Block(inputs, width, stride, projects=True), _Block(width, width))
                for inputs, width, stride in (
                    (stem, stem, 1),
                    (stem, fine, 2),
                    (fine, coarse, 2),
                    (coarse, coarse, 1),
                )
            )
        )
        self.extra = nn.Sequential(*(_ExtraBlock(coarse) for _ in range(extra_blocks)))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(T, 3, H, W) in [0, 1] -> unit vectors (T, H/4, W/4, fine) and (T, H/8, W/8, coarse)."""
        pixels = images[0, 0].numel()
        fine = blockwise(self._fine, images, item_size=32 * pixels)
        coarse = blockwise(lambda maps: self.extra(self.groups[2:](maps)), fine, item_size=8 * pixels)
        return _unit_vectors(fine), _unit_vectors(coarse)

    def _fine(self, images: Tensor) -> Tensor:
        signed = (2 * images - 1).to(self.stem.weight.dtype)
        return self.groups[:2](self.stem(F.pad(signed, (2, 3, 2, 3))))


class _Block(Compilable):
    def __init__(self, inputs: int, width: int, stride: int = 1, projects: bool = False) -> None:
        super().__init__()
        self.strided = stride > 1
        self.first_norm = InstanceNorm(inputs)
        self.first = nn.Conv2d(inputs, width, 3, stride, padding=0 if self.strided else 1, bias=False)
        self.second_norm = InstanceNorm(width)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.shortcut = nn.Conv2d(inputs, width, 1, stride, bias=False) if projects else None

    def forward(self, maps: Tensor) -> Tensor:
        active = self.first_norm(maps).relu_()
        hidden = self.first(_pad_far_sides(active) if self.strided else active)
        result = self.second(self.second_norm(hidden).relu_())
        return result.add_(self.shortcut(active) if self.shortcut else maps)


class _ExtraBlock(Compilable):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Conv2d(width, 4 * width, 3, padding=1)
        self.project = nn.Conv2d(4 * width, width, 3, padding=1)

    def forward(self, maps: Tensor) -> Tensor:
        normed = self.norm(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return self.project(tanh_gelu(self.expand(normed))).add_(normed)


def _pad_far_sides(maps: Tensor) -> Tensor:
    """The padding of a strided convolution in JAX, where TAPIR was trained: right and bottom only."""
    return F.pad(maps, (0, 1, 0, 1))


def _unit_vectors(maps: Tensor) -> Tensor:
    return F.normalize(maps.permute(0, 2, 3, 1), dim=-1, eps=1e-6).contiguous()
