"""Square patches of feature maps at fractional positions, and their correlation with templates.

All samples of a patch share one fractional offset. So we gather the whole cells around it, correlate those,
and blend the result, which is far less work than interpolating every channel of every sample.

Maps are channels-last, (B, T, H, W, C). Positions are x, y in cells, with cell centres on whole numbers;
they get no gradient. A patch has K = 2 * radius + 1 rows and columns. Beyond the map its edge repeats, or
else it is zero.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pseudotrack.networks.layers import concatenated, is_eager_on_cpu

# Numbers gathered at a time. On a CPU they are multiplied while still in the cache.
_CPU_BLOCK, _GPU_BLOCK = 1 << 19, 1 << 28


def sample_patches(
    maps: Tensor, frame: Tensor, xy: Tensor, radius: int, zero_padding: bool = False
) -> Tensor:
    """Bilinear patches (B, ..., K, K, C) around xy (B, ..., 2), each in its own frame (B, ...)."""
    rows, inside, fraction = _locate(maps, frame, xy, radius, zero_padding)
    cells = _gather(maps, rows)
    return blend(_masked(cells, inside), fraction)


def correlate_patches(
    maps: Tensor, xy: Tensor, templates: Tensor, radius: int, zero_padding: bool = False
) -> Tensor:
    """Dot products (B, N, T, K, K, Q) of the patches around xy (B, N, T, 2) with Q templates a point.

    Templates are (B, N, Q, C), or (B, N, T, Q, C) if they differ from frame to frame.
    """
    frame = torch.arange(maps.shape[1], device=maps.device).expand(xy.shape[:3])
    templates = templates.flatten(0, -3).to(maps.dtype)
    rows, inside, fraction = (
        part if part is None else part.reshape(len(templates), -1, *part.shape[3:])
        for part in _locate(maps, frame, xy, radius, zero_padding)
    )
    with torch.autocast(maps.device.type, enabled=False):
        products = _Correlation.apply(maps, templates, rows, inside, fraction)
    return products.view(*xy.shape[:3], *products.shape[2:])


class _Correlation(torch.autograd.Function):
    """G sets of templates (G, Q, C), each with M located patches (G, M, ...) -> (G, M, K, K, Q).

    The gathered cells would be most of a training step's memory, so the backward pass gathers them again.
    """

    @staticmethod
    def forward(
        context: Any, maps: Tensor, templates: Tensor, rows: Tensor, inside: Tensor | None, fraction: Tensor
    ) -> Tensor:
        context.save_for_backward(maps, templates, rows, inside, fraction)

        def correlate(block: slice) -> Tensor:
            cells = _gather(maps, rows[block].flatten(1))
            products = (cells @ templates[block].mT).unflatten(1, rows.shape[1:])
            return blend(_masked(products, inside, block), fraction[block])

        if len(blocks := _blocks(maps, rows)) == 1:
            return correlate(blocks[0])
        return concatenated(([correlate(block)] for block in blocks), len(rows))[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        maps, templates, rows, inside, fraction = context.saved_tensors
        to_maps = maps.new_zeros(maps.shape, dtype=torch.promote_types(maps.dtype, torch.float32))
        to_templates = templates.new_empty(templates.shape)
        for block in _blocks(maps, rows):
            # The gradient of a blend is the opposite blend.
            spread = blend(F.pad(gradient[block], (0, 0, 1, 1, 1, 1)), 1 - fraction[block])
            to_products, some_rows = _masked(spread, inside, block).flatten(1, 3), rows[block].flatten(1)
            to_templates[block] = to_products.mT @ _gather(maps, some_rows)
            # On a GPU, PyTorch would send a product of inner size 1 to Triton, which needs a C compiler.
            product = torch.mul if templates.shape[1] == 1 else torch.matmul
            to_cells = product(to_products, templates[block]).to(to_maps.dtype)
            to_maps.flatten(0, -2).index_add_(0, some_rows.flatten(), to_cells.flatten(0, 1))
        return to_maps.to(maps.dtype), to_templates, None, None, None


def _blocks(maps: Tensor, rows: Tensor) -> list[slice]:
    limit = _CPU_BLOCK if is_eager_on_cpu(maps) else _GPU_BLOCK
    count = max(1, limit // (rows[0].numel() * maps.shape[-1]))
    if len(rows) <= count:  # which a compiler can tell for all such sizes at once
        return [slice(None)]
    return [slice(start, start + count) for start in range(0, len(rows), count)]


def _masked(cells: Tensor, inside: Tensor | None, block: slice = slice(None)) -> Tensor:
    return cells if inside is None else cells * inside[block, ..., None]


def _locate(
    maps: Tensor, frame: Tensor, xy: Tensor, radius: int, zero_padding: bool
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Each patch's cells (B, ..., K + 1, K + 1) as rows of the flat maps; which exist; its offset."""
    batch, frames, height, width, _ = maps.shape
    corner = xy.detach().floor()
    # With few channels, the indices are most of the bytes that a gather moves.
    index = torch.int32 if batch * frames * height * width < 1 << 31 else torch.int64
    steps = torch.arange(-radius, radius + 2, dtype=index, device=maps.device)
    x, y = (corner.to(index)[..., None] + steps).unbind(-2)
    column, row = x.clamp(0, width - 1), y.clamp(0, height - 1)
    image = frame + frames * torch.arange(batch, device=maps.device).view(-1, *[1] * (frame.ndim - 1))
    rows = ((image.to(index)[..., None] * height + row) * width)[..., None] + column[..., None, :]
    inside = (y == row)[..., None] & (x == column)[..., None, :] if zero_padding else None
    return rows.contiguous(), inside, (xy.detach() - corner).to(maps.dtype)


def _gather(maps: Tensor, rows: Tensor) -> Tensor:
    return maps.flatten(0, -2).index_select(0, rows.flatten()).view(*rows.shape, -1)


def blend(cells: Tensor, fraction: Tensor) -> Tensor:
    """(..., K + 1, K + 1, C) at whole cells -> (..., K, K, C), a fraction (..., 2) of a cell further on."""
    right, down = fraction[..., None, None, None].unbind(-4)
    rows = torch.lerp(cells[..., :-1, :, :], cells[..., 1:, :, :], down)
    return torch.lerp(rows[..., :-1, :], rows[..., 1:, :], right)
