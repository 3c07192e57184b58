"""3 x 3 convolutions with a quarter of the multiplications, for frozen float32 networks on a CPU.

PyTorch's direct kernels already run at the processor's limit, so only doing less is faster. This is
Winograd's F(4 x 4, 3 x 3): a tile of 6 x 6 inputs gives 4 x 4 outputs through 36 products, not 144.
"""

from collections.abc import Iterator
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MIN_CHANNELS = 64  # with fewer, the transforms cost what the products save
_MIN_TILES = 32  # with fewer, reading the fourfold weights does
_AT_A_TIME = 1 << 14  # tiles x channels that stay in the cache
_ENOUGH_TILES = 128  # to pay for reading the kernels, however wide they are


def _evaluation(terms: int) -> Tensor:
    """Evaluates a polynomial at infinity and at five points, chosen for a small rounding error."""
    points = torch.tensor([0, 2 / 3, -2 / 3, 3 / 2, -3 / 2], dtype=torch.float64)
    return torch.cat([points[:, None] ** torch.arange(terms), torch.eye(terms)[-1:]])


def _on_both_axes(matrix: Tensor) -> Tensor:
    return torch.kron(matrix.contiguous(), matrix.contiguous()).float()


_KERNEL_TRANSFORM = _on_both_axes(_evaluation(3))  # (36, 9)
_INPUT_TRANSFORM = _on_both_axes(_evaluation(6).inverse().T)  # (36, 36)
_OUTPUT_TRANSFORM = _on_both_axes(_evaluation(4).T)  # (16, 36)


class WinogradConv(nn.Module):
    def __init__(self, direct: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = direct.weight, direct.bias

    @staticmethod
    def gains(layer: nn.Module) -> bool:
        return (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.stride, layer.padding) == ((3, 3), (1, 1), (1, 1))
            and (layer.dilation, layer.groups, layer.padding_mode) == ((1, 1), 1, "zeros")
            and min(layer.in_channels, layer.out_channels) >= _MIN_CHANNELS
        )

    def forward(self, maps: Tensor) -> Tensor:
        """(B, inputs, H, W) -> (B, outputs, H, W), channels-last."""
        if not _has_enough_tiles(maps):
            return F.conv2d(maps, self.weight, self.bias, padding=1)
        return _convolve(maps, self._kernels, self.bias)

    @cached_property
    def _kernels(self) -> Tensor:
        return _transformed(self.weight)


def _tile_grid(maps: Tensor) -> tuple[int, int]:
    return -(-maps.shape[2] // 4), -(-maps.shape[3] // 4)


def _has_enough_tiles(maps: Tensor) -> bool:
    rows, columns = _tile_grid(maps)
    return len(maps) * rows * columns >= _MIN_TILES


def _transformed(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) -> (36, inputs, outputs)."""
    return (_KERNEL_TRANSFORM @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(36, -1, len(weight))


def _bands(maps: Tensor, kernels: Tensor) -> Iterator[slice]:
    """The rows of tiles, as many at a time as are best worked on together."""
    rows, columns = _tile_grid(maps)
    step = max(1, max(_AT_A_TIME // max(kernels.shape[1:]), _ENOUGH_TILES) // (len(maps) * columns))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def _spectra(maps: Tensor, band: slice) -> Tensor:
    """A band's tiles, each with a margin of one pixel, transformed: (36, tiles, channels)."""
    _, channels, height, width = maps.shape
    top, bottom = 4 * band.start - 1, 4 * band.stop + 1
    padding = (0, 0, 1, -width % 4 + 1, max(-top, 0), max(bottom - height, 0))
    pixels = F.pad(maps.permute(0, 2, 3, 1)[:, max(top, 0) : bottom], padding)
    tiles = pixels.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
    return (_INPUT_TRANSFORM @ tiles.reshape(36, -1)).view(36, -1, channels)


def _convolve(maps: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
    (count, _, height, width), (rows, columns), outputs = maps.shape, _tile_grid(maps), kernels.shape[2]
    result = maps.new_empty(count, rows, 4, columns, 4, outputs)
    for band in _bands(maps, kernels):
        products = _spectra(maps, band) @ kernels
        values = (_OUTPUT_TRANSFORM @ products.view(36, -1)).view(4, 4, count, -1, columns, outputs)
        torch.add(values.permute(2, 3, 0, 4, 1, 5), 0 if bias is None else bias, out=result[:, band])
    return result.view(count, 4 * rows, 4 * columns, -1)[:, :height, :width].contiguous().permute(0, 3, 1, 2)
