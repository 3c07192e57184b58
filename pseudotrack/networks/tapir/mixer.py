"""TAPIR's refinement network, which mixes each track along time and across channels."""

import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.layers import Compilable, Mlp, blockwise, tanh_gelu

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
        return self.read_out(self.norm(self.blocks(self.embed(tracks))))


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
        for copy in range(_EXPANSION):
            hidden = tanh_gelu(_along_time(normed, self.time_expand, copy))
            tracks = _along_time(hidden, self.time_filter, copy).add_(tracks)
        return self.mlp(self.mlp_norm(tracks)).add_(tracks)


def _along_time(tracks: Tensor, layer: nn.Conv1d, copy: int) -> Tensor:
    """Filter (N, T, C) with every fourth of the layer's kernels."""
    assert layer.bias is not None
    kernels, bias = layer.weight[copy::_EXPANSION, :, None], layer.bias[copy::_EXPANSION].contiguous()
    image = tracks[None].permute(0, 3, 1, 2)  # N rows and T columns, channels-last
    return F.conv2d(image, kernels, bias, padding=(0, 1), groups=_WIDTH).permute(0, 2, 3, 1)[0]
