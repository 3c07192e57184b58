"""TAPIR's refinement network, which mixes each track along time and across channels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.layers import Compilable, Mlp, blockwise, linear_of_parts, tanh_gelu

_WIDTH = 512
_BLOCKS = 12
_EXPANSION = 4


class Mixer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, _WIDTH)
        self.blocks = nn.Sequential(*(_Block() for _ in range(_BLOCKS)))
        self.norm = nn.LayerNorm(_WIDTH, bias=False)
        self.read_out = nn.Linear(_WIDTH, outputs)

    def forward(self, tracks: Tensor) -> Tensor:
        """(N, T, inputs) -> (N, T, outputs)."""
        return blockwise(self._mix, tracks, item_size=tracks.shape[1] * _EXPANSION * _WIDTH)

    def _mix(self, tracks: Tensor) -> Tensor:
        tokens = linear_of_parts([tracks], self.embed.weight, self.embed.bias)
        return linear_of_parts([self.norm(self.blocks(tokens))], self.read_out.weight, self.read_out.bias)


class _Block(Compilable):
    def __init__(self) -> None:
        super().__init__()
        hidden = _EXPANSION * _WIDTH
        self.time_norm = nn.LayerNorm(_WIDTH, bias=False)
        self.time_expand = nn.Conv1d(_WIDTH, hidden, 3, padding=1, groups=_WIDTH)
        self.time_filter = nn.Conv1d(hidden, hidden, 3, padding=1, groups=hidden)
        self.mlp_norm = nn.LayerNorm(_WIDTH, bias=False)
        self.mlp = Mlp(_WIDTH, hidden, gelu="tanh")

    def forward(self, tracks: Tensor) -> Tensor:
        normed = self.time_norm(tracks)
        # Each channel becomes four, which are filtered and summed again. Taken one copy at a time, both
        # convolutions are plain depthwise ones, which have fast kernels, and nothing is transposed.
        (expanding, biases), (filters, last_biases) = map(_by_copy, (self.time_expand, self.time_filter))
        for copy in range(_EXPANSION):
            hidden = tanh_gelu(_along_time(normed, expanding[copy], biases[copy]))
            tracks = _along_time(hidden, filters[copy], None if copy else last_biases.sum(0)).add_(tracks)
        return self.mlp(self.mlp_norm(tracks)).add_(tracks)


def _by_copy(layer: nn.Conv1d) -> tuple[Tensor, ...]:
    """Its kernels (4, C, 1, 3) and biases (4, C)."""
    return tuple(
        each.unflatten(0, (-1, _EXPANSION)).transpose(0, 1).contiguous() for each in layer.parameters()
    )


def _along_time(tracks: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
    """Filter each channel of (N, T, C) with its kernel (C, 1, 3)."""
    if torch.compiler.is_compiling():  # which fuses shifted sums into one kernel, but no convolutions
        padded, taps = F.pad(tracks, (0, 0, 1, 1)), kernels[:, 0].unbind(-1)
        total = padded[:, :-2] * taps[0] + padded[:, 1:-1] * taps[1] + padded[:, 2:] * taps[2]
        return total if bias is None else total + bias
    image = tracks[None].permute(0, 3, 1, 2)  # N rows and T columns, channels-last
    return F.conv2d(image, kernels[:, :, None], bias, padding=(0, 1), groups=_WIDTH).permute(0, 2, 3, 1)[0]
