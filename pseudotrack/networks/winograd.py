"""3 x 3 convolutions with a quarter of the multiplications, for float32 networks on a CPU.

PyTorch's direct kernels already run at the processor's limit, so only doing less is faster. This is
Winograd's F(4 x 4, 3 x 3): a tile of 6 x 6 inputs gives 4 x 4 outputs through 36 products, not 144.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.layers import is_eager_on_cpu

_LEAST_CHANNELS = 64  # with fewer, the transforms cost what the products save
_LEAST_TILES = 32  # with fewer, reading the fourfold weights does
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
    """For a frozen network: the kernels are transformed once."""

    def __init__(self, direct: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = direct.weight, direct.bias

    @staticmethod
    def gains(layer: nn.Module) -> bool:
        return (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.stride, layer.padding) == ((3, 3), (1, 1), (1, 1))
            and (layer.dilation, layer.groups, layer.padding_mode) == ((1, 1), 1, "zeros")
            and min(layer.in_channels, layer.out_channels) >= _LEAST_CHANNELS
        )

    def forward(self, maps: Tensor) -> Tensor:
        """(B, inputs, H, W) -> (B, outputs, H, W), channels-last."""
        if not _has_enough_tiles(maps):
            return F.conv2d(maps, self.weight, self.bias, padding=1)
        return _convolve(maps, self._kernels, self.bias)

    @cached_property
    def _kernels(self) -> Tensor:
        return _transformed(self.weight)


def convolve(layer: nn.Module, maps: Tensor) -> Tensor:
    """`layer(maps)` for a layer that is being trained, with Winograd's method both ways where that gains."""
    plain = is_eager_on_cpu(maps) and maps.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if plain and WinogradConv.gains(layer) and _has_enough_tiles(maps):
        return _Trainable.apply(maps, layer.weight, layer.bias)
    return layer(maps)


class _Trainable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(maps, weight)
        return _convolve(maps, _transformed(weight), bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        maps, weight = context.saved_tensors
        outputs, inputs = weight.shape[:2]
        to_kernels = maps.new_zeros(36, inputs, outputs)
        for band in _bands(maps, to_kernels):
            spectra = _spectra(maps, band, _INPUT_TRANSFORM, margin=1)
            to_kernels.baddbmm_(spectra.mT, _spectra(gradient, band, _OUTPUT_TRANSFORM.T, margin=0))
        to_weight = (
            (_KERNEL_TRANSFORM.T @ to_kernels.view(36, -1)).view(3, 3, inputs, outputs).permute(3, 2, 0, 1)
        )
        to_maps = _convolve(gradient, _transformed(weight.transpose(0, 1).flip(2, 3)), None)
        return to_maps, to_weight, gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None


def _tile_grid(maps: Tensor) -> tuple[int, int]:
    return -(-maps.shape[2] // 4), -(-maps.shape[3] // 4)


def _has_enough_tiles(maps: Tensor) -> bool:
    rows, columns = _tile_grid(maps)
    return len(maps) * rows * columns >= _LEAST_TILES


def _transformed(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) -> (36, inputs, outputs)."""
    return (_KERNEL_TRANSFORM @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(36, -1, len(weight))


def _bands(maps: Tensor, kernels: Tensor) -> Iterator[slice]:
    """The rows of tiles, as many at a time as are best worked on together."""
    rows, columns = _tile_grid(maps)
    step = max(1, max(_AT_A_TIME // max(kernels.shape[1:]), _ENOUGH_TILES) // (len(maps) * columns))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def _spectra(maps: Tensor, band: slice, transform: Tensor, margin: int) -> Tensor:
    """A band's tiles, each with a margin of pixels, transformed: (36, tiles, channels)."""
    _, channels, height, width = maps.shape
    top, bottom, side = 4 * band.start - margin, 4 * band.stop + margin, 4 + 2 * margin
    padding = (0, 0, margin, -width % 4 + margin, max(-top, 0), max(bottom - height, 0))
    pixels = F.pad(maps.permute(0, 2, 3, 1)[:, max(top, 0) : bottom], padding)
    tiles = pixels.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3)
    return (transform @ tiles.reshape(side**2, -1)).view(36, -1, channels)


def _convolve(maps: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
    (count, _, height, width), (rows, columns), outputs = maps.shape, _tile_grid(maps), kernels.shape[2]
    result = maps.new_empty(count, rows, 4, columns, 4, outputs)
    for band in _bands(maps, kernels):
        products = _spectra(maps, band, _INPUT_TRANSFORM, margin=1) @ kernels
        values = (_OUTPUT_TRANSFORM @ products.view(36, -1)).view(4, 4, count, -1, columns, outputs)
        torch.add(values.permute(2, 3, 0, 4, 1, 5), 0 if bias is None else bias, out=result[:, band])
    return result.view(count, 4 * rows, 4 * columns, -1)[:, :height, :width].contiguous().permute(0, 3, 1, 2)
