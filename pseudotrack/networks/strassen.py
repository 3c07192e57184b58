"""Linear layers with seven eighths of the multiplications, for frozen float32 networks on a CPU.

This is one level of Strassen's method in Winograd's form: inputs and weights are each cut into 2 x 2 blocks,
and seven products of blocks, not eight, give the result.
"""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# With less, the extra sums cost what the product saves.
_LEAST_ROWS, _LEAST_WEIGHTS = 512, 1 << 18
_MOST_WEIGHTS = 1 << 20  # it doubles a layer's memory, which the largest networks cannot spare


class StrassenLinear(nn.Module):
    def __init__(self, direct: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias, self.in_features = direct.weight, direct.bias, direct.in_features

    @staticmethod
    def gains(layer: nn.Module) -> bool:
        return (
            type(layer) is nn.Linear
            and layer.bias is not None
            and layer.in_features % 2 == layer.out_features % 2 == 0
            and _LEAST_WEIGHTS <= layer.weight.numel() <= _MOST_WEIGHTS
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """(..., inputs) -> (..., outputs). The blocks of inputs, weights and result are a, b and c."""
        rows = tokens.reshape(-1, tokens.shape[-1])
        if len(rows) < _LEAST_ROWS or len(rows) % 2 or torch.is_autocast_enabled("cpu"):
            return F.linear(tokens, self.weight, self.bias)
        result = rows.new_empty(len(rows), len(self.weight))
        a11, a12, a21, a22 = _quarters(rows)
        b11, _, b21, b22 = _quarters(self.weight.T)
        c11, c12, c21, c22 = _quarters(result)
        (t1, t2, t3, t4), (left_bias, right_bias) = self._weight_sums, self.bias.chunk(2)
        running = a21 + a22
        torch.addmm(left_bias, a11, b11, out=c11)
        torch.addmm(right_bias - left_bias, running, t1, out=c22)
        torch.addmm(c11, running.sub_(a11), t2, out=c21)
        torch.add(c21, c22, out=c12).addmm_(a12 - running, b22)
        c22.add_(c21.addmm_(a11 - a21, t3))
        c21.addmm_(a22, t4)
        c11.addmm_(a12, b21)
        return result.view(*tokens.shape[:-1], -1)

    @cached_property
    def _weight_sums(self) -> list[Tensor]:
        b11, b12, b21, b22 = _quarters(self.weight.T)
        alternating = b22 - b12 + b11
        return [part.contiguous() for part in (b12 - b11, alternating, b22 - b12, b21 - alternating)]


def _quarters(matrix: Tensor) -> list[Tensor]:
    return [quarter for half in matrix.chunk(2) for quarter in half.chunk(2, 1)]
