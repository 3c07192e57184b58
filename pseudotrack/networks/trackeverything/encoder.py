"""From frames to a feature for each cell: a convolutional pyramid that reads from DINOv3 (a ViT-Adapter)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.layers import blockwise
from pseudotrack.networks.trackeverything.backbone import Backbone
from pseudotrack.networks.vit import imagenet_normalised, to_maps, to_tokens

Grid = tuple[int, int]

_HEADS, _POINTS = 16, 4
_TAP_OF_EXTRACTOR = (0, 1, 2, 3, 3, 3)


def _unit(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.GroupNorm(1, outputs), nn.ReLU(True)]


class Pyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            [
                nn.Sequential(*_unit(3, 64, 2), *_unit(64, 64), *_unit(64, 64), nn.MaxPool2d(3, 2, 1)),
                nn.Sequential(*_unit(64, 128, 2)),
                nn.Sequential(*_unit(128, 256, 2)),
                nn.Sequential(*_unit(256, 256, 2)),
            ]
        )
        self.outputs = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in (64, 128, 256, 256))

    def forward(self, maps: Tensor) -> list[Tensor]:
        """Images (T, 3, H, W) -> maps of `width` channels at strides 4, 8, 16 and 32."""
        levels = []
        for stage, output in zip(self.stages, self.outputs, strict=True):
            maps = stage(maps)
            levels.append(output(maps))
        return levels


class Extractor(nn.Module):
    """The pyramid's tokens read the backbone's patches at learned offsets, then mix with their neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query_norm, self.patch_norm, self.mlp_norm = (nn.LayerNorm(width, 1e-6) for _ in range(3))
        self.offsets = nn.Linear(width, _HEADS * _POINTS * 2)
        self.shares = nn.Linear(width, _HEADS * _POINTS)
        self.values = nn.Linear(width, width // 2)
        self.gathered = nn.Linear(width // 2, width)
        self.narrow = nn.Linear(width, width // 4)
        self.mix = nn.Conv2d(width // 4, width // 4, 3, padding=1, groups=width // 4)
        self.widen = nn.Linear(width // 4, width)

    def forward(self, tokens: Tensor, patches: Tensor, grids: list[Grid], centres: Tensor) -> Tensor:
        """Tokens (T, n, width) of three `grids`, at `centres` (n, 2). The patches lie on the middle grid."""
        tokens = tokens + self._read(self.query_norm(tokens), self.patch_norm(patches), grids[1], centres)
        levels = self.narrow(self.mlp_norm(tokens)).split([rows * columns for rows, columns in grids], 1)
        mixed = [to_tokens(self.mix(to_maps(level, grid))) for level, grid in zip(levels, grids, strict=True)]
        return tokens + self.widen(F.gelu(torch.cat(mixed, 1)))

    def _read(self, queries: Tensor, patches: Tensor, grid: Grid, centres: Tensor) -> Tensor:
        count, length, _ = queries.shape
        values = self.values(patches).mT.reshape(count * _HEADS, -1, *grid)
        offsets = self.offsets(queries).float().view(count, length, _HEADS, _POINTS, 2)
        places = centres[:, None, None] + offsets * (2 / centres.new_tensor(grid[::-1]))
        # With the points before the tokens, their weighted sum runs over long rows.
        places = places.permute(0, 2, 3, 1, 4).flatten(0, 1)
        shares = self.shares(queries).mT.reshape(count * _HEADS, 1, _POINTS, length).softmax(2)
        read = F.grid_sample(values.float(), places, align_corners=False).mul_(shares).sum(2)
        return self.gathered(read.view(count, -1, length).mT.to(queries.dtype))


class Encoder(nn.Module):
    def __init__(self, width: int, backbone_layers: int, centre_colours: bool) -> None:
        super().__init__()
        self.centre_colours = centre_colours
        self.backbone = Backbone(width, backbone_layers)
        self.pyramid = Pyramid(width)
        self.level_codes = nn.Parameter(torch.zeros(3, width))
        self.extractors = nn.ModuleList(Extractor(width) for _ in _TAP_OF_EXTRACTOR)
        self.enlarge = nn.ConvTranspose2d(width, width, 2, 2)
        self.norm = nn.GroupNorm(1, width)
        self.output = nn.Linear(width, width)

    def forward(self, frames: Tensor) -> Tensor:
        """(T, H, W, 3) uint8 -> (T, H/4, W/4, width)."""
        return blockwise(self._encode, frames, item_size=8 * frames[0].numel())

    def _encode(self, frames: Tensor) -> Tensor:
        images = frames.permute(0, 3, 1, 2) / 255
        images = imagenet_normalised(2 * images - 1 if self.centre_colours else images).to(
            self.level_codes.dtype
        )
        taps = self.backbone(images)
        fine, *levels = self.pyramid(images)
        grids = [(level.shape[2], level.shape[3]) for level in levels]
        centres = torch.cat([_centres(grid) for grid in grids]).to(frames.device)
        tokens = torch.cat([to_tokens(level) + self.level_codes[i] for i, level in enumerate(levels)], 1)
        for extractor, tap in zip(self.extractors, _TAP_OF_EXTRACTOR, strict=True):
            tokens = extractor(tokens, taps[tap], grids, centres)
        fine += self.enlarge(to_maps(tokens[:, : grids[0][0] * grids[0][1]], grids[0]))
        fine += F.interpolate(to_maps(taps[0], grids[1]), scale_factor=4, mode="bilinear")
        return self.output(self.norm(fine).permute(0, 2, 3, 1))


def _centres(grid: Grid) -> Tensor:
    """(h * w, 2): x, y of each cell, with the image running from -1 to 1."""
    return torch.cartesian_prod(*((2 * torch.arange(n) + 1) / n - 1 for n in grid)).flip(1)
