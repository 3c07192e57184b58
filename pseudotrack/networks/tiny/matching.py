"""Reading features from maps, and finding them again: anywhere in a frame, or nearby to a fraction of a cell.

Positions are x, y in pixels. N counts points, and Q the templates of a point.
"""

from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pseudotrack.networks.layers import blockwise
from pseudotrack.networks.patches import correlate_patches, sample_patches

SHARPNESS = 25.0  # turns cosine similarities into logits
RADII = (3, 2)  # of the patches on the two finest levels, in cells
_PRIOR = 0.1  # similarity that a match loses at the distance `reach` from where it is expected
_UNIT = 64.0  # pixels, to keep the squares in the prior small


class Level(NamedTuple):
    maps: Tensor  # (B, H, W, C) float32 unit vectors; cell i is centred on pixel stride * i
    stride: int


class Peak(NamedTuple):
    """Where templates match in the patch around a point."""

    similarity: Tensor  # (B, N, Q, K * K)
    offset: Tensor  # (B, N, Q, 2): the soft arg-max in pixels from the patch's centre
    spread: Tensor  # (B, N, Q, 3): its covariance xx, xy, yy in cells


def unit(vectors: Tensor) -> Tensor:
    return vectors * (torch.linalg.vector_norm(vectors, dim=-1, keepdim=True) + 1e-4).reciprocal()


def features_at(level: Level, xy: Tensor) -> Tensor:
    """Unit vectors (B, ..., C) at positions (B, ..., 2). Beyond the map its edge repeats."""
    return unit(_patches(level, xy, 0)[..., 0, 0, :])


def peak_near(level: Level, xy: Tensor, templates: Tensor, radius: int) -> Peak:
    """Compare the square of cells around positions (B, N, 2) with templates (B, N, Q, C)."""
    if (
        torch.onnx.is_in_onnx_export()
    ):  # the quicker way works in blocks, which would fix the number of points
        similarity = templates @ _patches(level, xy, radius).flatten(2, 3).mT
    else:
        products = correlate_patches(level.maps[:, None], xy[:, :, None] / level.stride, templates, radius)
        similarity = products.flatten(2, 4).mT.contiguous()
    x, y = _square(radius, similarity)
    moments = (SHARPNESS * similarity).softmax(-1) @ torch.stack([x, y, x * x, x * y, y * y], -1)
    mean_x, mean_y = moments[..., 0], moments[..., 1]
    squares = torch.stack([mean_x * mean_x, mean_x * mean_y, mean_y * mean_y], -1)
    return Peak(similarity, level.stride * moments[..., :2], moments[..., 2:] - squares)


def search(level: Level, templates: Tensor, expected: Tensor, reach: Tensor) -> Tensor:
    """The best match (B, M, 2) in the whole frame for templates (B, M, C), near `expected` (B, M, 2).

    The penalty on distance is quadratic, so it joins the product as three more channels. `reach` is (M, 1).
    """
    batch, height, width, _ = level.maps.shape
    sides = (torch.arange(side, dtype=expected.dtype, device=expected.device) for side in (height, width))
    row, column = torch.meshgrid([side * (level.stride / _UNIT) for side in sides], indexing="ij")
    places = torch.stack([column, row, column * column + row * row], -1).expand(batch, -1, -1, -1)
    cells = torch.cat([level.maps, places], -1)
    weight = _PRIOR * (_UNIT / reach) ** 2
    prior = weight * F.pad(expected * (2 / _UNIT), (0, 1), value=-1.0)
    wanted = torch.cat([templates, prior], -1).transpose(0, 1)
    best_cell, size = partial(_best_cell, cells), 2 * batch * height * width
    best = (
        best_cell(wanted) if torch.onnx.is_in_onnx_export() else blockwise(best_cell, wanted, item_size=size)
    )
    return level.stride * best.transpose(0, 1)


def _best_cell(cells: Tensor, wanted: Tensor) -> Tensor:
    """Cells (B, H, W, C) and templates (M, B, C) -> the peak (M, B, 2) of their product, between cells."""
    _, height, width, _ = cells.shape
    score = wanted.transpose(0, 1) @ cells.flatten(1, 2).mT
    # Row first, then column: `amax` is several times faster than `argmax`.
    rows = score.view(score.shape[0], -1, height, width)
    row = rows.amax(3).argmax(2, keepdim=True)
    column = rows.gather(2, row[..., None].expand(-1, -1, 1, width)).argmax(3)
    across, down = _square(1, row)
    x, y = (column + across).clamp(0, width - 1), (row + down).clamp(0, height - 1)
    weights = (SHARPNESS * score.gather(2, y * width + x)).softmax(-1)
    return torch.stack([(weights * x).sum(-1), (weights * y).sum(-1)], -1).transpose(0, 1)


def _patches(level: Level, xy: Tensor, radius: int) -> Tensor:
    frame = torch.zeros_like(xy[..., 0], dtype=torch.long)
    return sample_patches(level.maps[:, None], frame, xy / level.stride, radius)


def _square(radius: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """The x and y (K * K,) of the cells of a patch, row by row."""
    steps = torch.arange(-radius, radius + 1, dtype=like.dtype, device=like.device)
    y, x = torch.meshgrid(steps, steps, indexing="ij")
    return x.flatten(), y.flatten()
