"""3 x 3 convolutions with a quarter of the multiplications, for frozen float32 networks on a CPU.

PyTorch's direct kernels already run at the processor's limit, so only doing less is faster. This is
Winograd's F(4 x 4, 3 x 3): a tile of 6 x 6 inputs gives 4 x 4 outputs through 36 products, not 144.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEAST_CHANNELS = 64  # with fewer, the transforms cost what the products save
_LEAST_TILES = 32  # with fewer, reading the fourfold weights does
_TILES_AT_A_TIME = 256  # stay in the cache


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
        self._kernels: Tensor | None = None  # (36, inputs, outputs), made when first needed

    def forward(self, maps: Tensor) -> Tensor:
        """(B, inputs, H, W) -> (B, outputs, H, W), channels-last."""
        count, _, height, width = maps.shape
        rows, columns = -(-height // 4), -(-width // 4)
        if count * rows * columns < _LEAST_TILES:
            return F.conv2d(maps, self.weight, self.bias, padding=1)
        margins = (0, 0, 1, 4 * columns + 1 - width, 1, 4 * rows + 1 - height)
        tiles = F.pad(maps.permute(0, 2, 3, 1), margins).unfold(1, 6, 4).unfold(2, 6, 4)
        result = maps.new_empty(count, rows, 4, columns, 4, len(self.weight))
        step = max(1, _TILES_AT_A_TIME // (count * columns))
        for start in range(0, rows, step):
            result[:, start : start + step] = self._convolve(tiles[:, start : start + step])
        result = result.view(count, 4 * rows, 4 * columns, -1)[:, :height, :width].contiguous()
        return (result if self.bias is None else result.add_(self.bias)).permute(0, 3, 1, 2)

    def _convolve(self, tiles: Tensor) -> Tensor:
        """(B, rows, columns, inputs, 6, 6) -> (B, rows, 4, columns, 4, outputs)."""
        outputs, inputs = self.weight.shape[:2]
        if self._kernels is None:
            taps = self.weight.permute(2, 3, 1, 0).reshape(9, -1)
            self._kernels = (_KERNEL_TRANSFORM @ taps).view(36, inputs, outputs)
        spectra = _INPUT_TRANSFORM @ tiles.permute(4, 5, 0, 1, 2, 3).reshape(36, -1)
        products = spectra.view(36, -1, inputs) @ self._kernels
        values = _OUTPUT_TRANSFORM @ products.view(36, -1)
        return values.view(4, 4, *tiles.shape[:3], outputs).permute(2, 3, 0, 4, 1, 5)


def use_winograd(network: nn.Module) -> None:
    """Replace the convolutions that gain by it. Tensor names do not change."""
    for name, layer in network.named_children():
        if (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.stride, layer.padding) == ((3, 3), (1, 1), (1, 1))
            and (layer.dilation, layer.groups, layer.padding_mode) == ((1, 1), 1, "zeros")
            and min(layer.in_channels, layer.out_channels) >= _LEAST_CHANNELS
        ):
            setattr(network, name, WinogradConv(layer))
        else:
            use_winograd(layer)
