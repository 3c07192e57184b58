"""One block of TAPNext: a recurrence along time, then attention within each frame.

Tokens are (B, T, M, C) throughout: M patches and points in each of T frames.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.initial import normal
from pseudotrack.networks.layers import Compilable, Mlp, StaysFloat32, attend, linear, split_heads, tanh_gelu

_TAPS = 4
_EPSILON = 1e-6
_RATE_FACTOR = 8
_MAX_ROOT_SLOPE = 1000


class Memory(NamedTuple):
    """All that a block keeps of earlier frames."""

    hidden: Tensor  # (B, M, heads, C / heads) float32
    recent: Tensor  # (B, 3, M, C): the convolution's last inputs, oldest first

    @classmethod
    def empty(cls, tokens: Tensor, dtype: torch.dtype) -> "Memory":
        recent = tokens.new_zeros(len(tokens), _TAPS - 1, *tokens.shape[2:], dtype=dtype)
        return cls(tokens.new_zeros((), dtype=torch.float32), recent)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.write = _Write(width, heads)
        self.read = _Read(width)
        self.space = _Space(width, heads)

    def forward(self, tokens: Tensor, memory: Memory, is_first: Tensor, kept: int) -> tuple[Tensor, Memory]:
        """Returns each frame's last `kept` tokens. `is_first` (T,) marks the video's first frame."""
        decay, inputs, gate, recent = self.write(tokens, memory.recent, is_first)
        hidden, last = scan(decay, inputs, memory.hidden)
        return self.space(self.read(tokens, hidden, gate), kept), Memory(last, recent)


def scan(decay: Tensor, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
    """h[t] = decay[t] h[t - 1] + inputs[t] along axis 1, from `hidden` on. Returns every h, and the last.

    A scan through running products would lose the gradient once they get small. It may overwrite `decay`.
    """
    steps = zip(decay.unbind(1), inputs.unbind(1), strict=True)
    if torch.is_grad_enabled():
        return torch.stack([hidden := step.addcmul(share, hidden) for share, step in steps], 1), hidden
    for share, step in steps:
        hidden = torch.addcmul(step, share, hidden, out=share)
    return decay, hidden.clone()  # a view would keep all frames alive


class _Write(Compilable):
    """What each frame keeps of the memory and adds to it, and the gate through which it is read."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = _RmsNorm(width)
        self.value = nn.Linear(width, width)
        self.output_gate = nn.Linear(width, width)
        self.taps = nn.Parameter(normal(torch.empty(_TAPS, width), 1 / _TAPS))
        self.taps_bias = nn.Parameter(torch.zeros(width))
        self.input_gate = _Gate(width, heads)
        self.decay_gate = _Gate(width, heads)
        self.decay = _Decay(width)

    def forward(self, tokens: Tensor, recent: Tensor, is_first: Tensor) -> tuple[Tensor, ...]:
        normed = self.norm(tokens)
        values = torch.cat([recent, self.value(normed)], 1)
        kernels = self.taps.T[:, None, :, None]
        smooth = F.conv2d(values.permute(0, 3, 1, 2), kernels, self.taps_bias, groups=len(kernels))
        smooth = smooth.permute(0, 2, 3, 1).unflatten(-1, self.input_gate.bias.shape)
        decay = self.decay(self.decay_gate(smooth), is_first)
        inputs = _times(self.input_gate(smooth), smooth)
        inputs = _times(inputs, _input_share(decay, smooth))
        gate = tanh_gelu(self.output_gate(normed))
        return decay, inputs, gate, values[:, 1 - _TAPS :].clone()


class _Gate(nn.Module):
    """A sigmoid of a linear layer that mixes only the channels of one head, on (B, T, M, heads, D)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        side = width // heads
        self.weight = nn.Parameter(normal(torch.empty(heads, side, side), side**-0.5))
        self.bias = nn.Parameter(torch.zeros(heads, side))

    def forward(self, values: Tensor) -> Tensor:
        rows = values.flatten(0, 2).transpose(0, 1)
        return torch.baddbmm(self.bias[:, None], rows, self.weight).sigmoid_().transpose(0, 1).view_as(values)


class _Decay(StaysFloat32):
    """The share of the memory that a frame keeps. A half format would round 0.999 to 1."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # Memories start with lengths from a few frames to a few hundred.
        rates = torch.logspace(-2.5, -0.3, width) / _RATE_FACTOR
        self.rate = nn.Parameter(rates.expm1().log())

    def forward(self, gate: Tensor, is_first: Tensor) -> Tensor:
        # Keeping nothing in the first frame also gives that frame's input its full weight.
        reset = torch.where(is_first, -torch.inf, 0.0).view(-1, 1, 1, 1)
        return torch.addcmul(reset, gate, -_RATE_FACTOR * F.softplus(self.rate).view(gate.shape[-2:])).exp_()


def _input_share(decay: Tensor, like: Tensor) -> Tensor:
    """sqrt(1 - decay^2). Once the difference is taken, a half format holds it well enough to track."""
    one = decay.new_ones(())
    if torch.is_grad_enabled() or torch.compiler.is_compiling():
        return _CappedRoot.apply(torch.addcmul(one, decay, decay, value=-1))
    return torch.addcmul(one, decay, decay, value=-1, out=torch.empty_like(decay, dtype=like.dtype)).sqrt_()


class _CappedRoot(torch.autograd.Function):
    """A square root whose slope stays finite at 0."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        roots = values.sqrt()
        context.save_for_backward(roots)
        return roots

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (roots,) = context.saved_tensors
        return gradient / (2 * roots).clamp(min=1 / _MAX_ROOT_SLOPE)


class _Read(Compilable):
    """Adds the memory to the tokens, and then a gated MLP."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.output = nn.Linear(width, width)
        self.norm = _RmsNorm(width)
        self.expand = nn.Parameter(normal(torch.empty(2, width, 4 * width), width**-0.5))
        self.expand_bias = nn.Parameter(torch.zeros(2, 1, 1, 4 * width))
        self.project = nn.Linear(4 * width, width)

    def forward(self, tokens: Tensor, hidden: Tensor, gate: Tensor) -> Tensor:
        tokens = tokens + self.output(_times(gate.view_as(hidden), hidden).flatten(-2))
        normed = self.norm(tokens)
        gate, values = (
            linear(normed, weight.T, bias.flatten())
            for weight, bias in zip(self.expand.unbind(), self.expand_bias.unbind(), strict=True)
        )
        return tokens + self.project(_times(tanh_gelu(gate), values))


class _Space(Compilable):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width, _EPSILON)
        self.qkv = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width, _EPSILON)
        self.mlp = Mlp(width, 4 * width)

    def forward(self, tokens: Tensor, kept: int) -> Tensor:
        projected = self.qkv(self.attention_norm(tokens.flatten(0, 1)))
        queries, keys, values = split_heads(projected, 3 * self.heads).chunk(3, 1)
        attended = self.output(attend(queries[:, :, -kept:], keys, values))
        tokens = tokens[:, :, -kept:] + attended.unflatten(0, tokens.shape[:2])
        return tokens + self.mlp(self.mlp_norm(tokens))


class _RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.zeros(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return F.rms_norm(tokens, self.scale.shape, 1 + self.scale, _EPSILON)


def _times(values: Tensor, factor: Tensor) -> Tensor:
    """It may overwrite `values`."""
    return values * factor if torch.is_grad_enabled() else values.mul_(factor)
