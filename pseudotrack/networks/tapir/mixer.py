"""TAPIR's refinement network, which mixes each track along time and across channels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.initial import head
from pseudotrack.networks.layers import Compilable, Mlp, blockwise, linear_of_parts, tanh_gelu

_EXPANSION = 4


class Mixer(nn.Module):
    def __init__(self, inputs: int, features: int, width: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(layers)))
        self.norm = nn.LayerNorm(width, bias=False)
        # One layer in the official code. Apart, the two logits can be frozen under weight decay.
        self.position_head = head(width, 2)
        self.visibility_head = head(width, 2)
        self.feature_head = head(width, features)

    def forward(self, tracks: Tensor) -> Tensor:
        """(N, T, inputs) -> steps (N, T, 4 + features) of the position, the logits and the features."""
        return blockwise(self._mix, tracks, item_size=tracks.shape[1] * _EXPANSION * self.embed.out_features)

    def _mix(self, tracks: Tensor) -> Tensor:
        tokens = linear_of_parts([tracks], self.embed.weight, self.embed.bias)
        heads = self.position_head, self.visibility_head, self.feature_head
        weight, bias = torch.cat([each.weight for each in heads]), torch.cat([each.bias for each in heads])
        return linear_of_parts([self.norm(self.blocks(tokens))], weight, bias)


class _Block(Compilable):
    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = _EXPANSION * width
        self.time_norm = nn.LayerNorm(width, bias=False)
        self.time_expand = nn.Conv1d(width, hidden, 3, padding=1, groups=width)
        self.time_filter = nn.Conv1d(hidden, hidden, 3, padding=1, groups=hidden)
        self.mlp_norm = nn.LayerNorm(width, bias=False)
        self.mlp = Mlp(width, hidden, gelu="tanh")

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
    filtered = F.conv2d(image, kernels[:, :, None], bias, padding=(0, 1), groups=len(kernels))
    return filtered.permute(0, 2, 3, 1)[0]
