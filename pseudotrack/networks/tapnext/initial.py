"""Starting weights for training TAPNext from scratch, which the official code leaves undefined.

From plain random weights it soon learns to repeat its queries, and then stalls. It reads positions from the
fast waves of their code, where adding a motion would move each point in another direction. So here a position
starts as a nearly linear quantity, from the query to the bins. The weights know nothing of motion yet.
"""

import math

import torch
from torch import Tensor, nn

from pseudotrack.networks.tapnext.blocks import Block
from pseudotrack.networks.tapnext.heads import BINS

# In radians a bin. Waves above the first are too fast to add to, and those below the second hardly change.
_FAST, _CONSTANT = 0.04, 0.003
_WAVES = 3  # along each side of a patch, counting the flat one
_SPREAD, _GAIN = 12, 2  # in bins: the width of the first guesses, and how far a hidden unit moves them
_QUIET = 0.1


class Channels:
    """Masks (C,) that divide the tokens' channels by the frequency of the position code in them."""

    def __init__(self, frequencies: Tensor) -> None:
        self.slow, self.constant = frequencies < _FAST, frequencies <= _CONSTANT
        self.place = self.slow & ~self.constant
        self.picture = self.constant & (self.constant.cumsum(0) < _WAVES**2)


def start_embedding(layer: nn.Conv2d, channels: Channels) -> None:
    """The coarsest waves of brightness, at equal strength. Random filters see little but mean colour."""
    side, numbers = layer.weight.shape[-1], torch.arange(_WAVES)
    waves = nn.functional.normalize(torch.cos(math.pi * numbers[:, None] * (torch.arange(side) + 0.5) / side))
    filters = torch.kron(waves, waves) * numbers.float().hypot(numbers[:, None].float()).view(-1, 1)
    layer.weight.mul_(_QUIET / 2)
    layer.weight[channels.picture] = 2 / 3 * filters[1:].view(-1, 1, side, side)
    nn.init.zeros_(layer.get_parameter("bias"))


def start_block(block: Block, channels: Channels, is_first: bool) -> None:
    """Memories hold what they were given, and tokens attend to those near them."""
    write, width = block.write, len(channels.slow)
    for layer in block.modules():
        if isinstance(layer, nn.Linear):
            nn.init.zeros_(layer.bias)
    for layer in (block.read.project, block.space.mlp.project, block.space.output):
        layer.weight.mul_(_QUIET)
    nn.init.orthogonal_(write.value.weight).mul_(channels.slow)
    write.output_gate.weight.mul_(channels.slow)
    write.output_gate.bias.fill_(1)
    write.taps.zero_()[-1] = 1
    write.decay.rate.copy_(torch.logspace(-2.6, -1.3, width).expm1().log()[torch.randperm(width)])
    if is_first:  # half the channels multiply the last frame's picture by this one's, as motion detectors do
        write.taps[-2:, ::2] = write.taps[-2:, ::2].flip(0)
        write.decay.rate[::2], write.output_gate.bias[::2] = 1, 0
        for layer in (write.value, write.output_gate):
            layer.weight[::2] = _reading(channels.picture)[::2]
    block.space.qkv.weight[: 2 * width].mul_(_QUIET).add_(_reading(channels.place).repeat(2, 1))


def start_bins(layer: nn.Linear) -> None:
    """Each axis's logits are a parabola, whose peak is a linear function of the layer's input."""
    bins = (torch.arange(BINS) - (BINS - 1) / 2) / _SPREAD
    directions = torch.randn(2, 1, layer.in_features)
    directions -= directions.mean(-1, keepdim=True)
    layer.weight.copy_((_GAIN / _SPREAD * bins[:, None] * directions).flatten(0, 1))
    layer.bias.copy_((-bins.square() / 2).repeat(2))


def _reading(mask: Tensor) -> Tensor:
    """A random matrix (C, C) that reads only these channels."""
    return torch.randn(len(mask), len(mask)) * mask / mask.sum().clamp(min=1).sqrt()
