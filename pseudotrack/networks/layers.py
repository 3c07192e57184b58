"""The blocks that every network here is made of."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

# Numbers in a block's largest intermediate. On a CPU that stays in the cache; on a GPU it bounds memory.
_CPU_BLOCK, _GPU_BLOCK = 1 << 21, 1 << 28
_MIN_ONEDNN_PRODUCTS = 1 << 25  # with fewer, preparing its kernel costs more than it saves
_GELU_SLOPE = -math.sqrt(8 / math.pi) / math.log(2)
_HAS_WIDE_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
_WITHOUT_PLANS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def blockwise(function: Callable[..., Tensor], *batches: Tensor, item_size: int) -> Tensor:
    """`function(*batches)`, a few items of the first axis at a time.

    `item_size` is how many numbers one item takes in the function's largest intermediate.
    """
    count = len(batches[0])
    most = max(1, (_CPU_BLOCK if is_eager_on_cpu(batches[0]) else _GPU_BLOCK) // item_size)
    if count <= most:
        return function(*batches)
    blocks = zip(*(batch.tensor_split(math.ceil(count / most)) for batch in batches), strict=True)
    return concatenated(([function(*block)] for block in blocks), count)[0]


def concatenated(blocks: Iterable[Sequence[Tensor]], count: int) -> list[Tensor]:
    """The blocks' first tensors joined to `count` items, then their second ones, and so on.

    Without autograd each block is copied as it comes, which halves the peak memory of `torch.cat`.
    """
    if torch.is_grad_enabled():
        return [torch.cat(parts) for parts in zip(*blocks, strict=True)]
    start = 0
    for block in blocks:
        if not start:
            wholes = [torch.empty_like(part[:1].expand(count, *part.shape[1:])) for part in block]
        for whole, part in zip(wholes, block, strict=True):
            whole[start : start + len(part)] = part
        start += len(block[0])
    return wholes


def tanh_gelu(values: Tensor) -> Tensor:
    """GELU in its tanh form. It may overwrite `values`."""
    if values.requires_grad or not is_eager_on_cpu(values):
        return F.gelu(values, approximate="tanh")
    # As x / (1 + 2^(a x + b x^3)), which PyTorch's CPU kernels compute three times faster than tanh.
    exponent = torch.addcmul(values.new_tensor(_GELU_SLOPE), values, values, value=0.044715 * _GELU_SLOPE)
    return values.div_(exponent.mul_(values).exp2_().add_(1))


class Compilable(nn.Module):
    """A part that runs many times a clip and never waits for the device, so that it compiles to one graph."""


class StaysFloat32(nn.Module):
    """A part whose weights are not rounded when the network is frozen in a half format."""


def compile_parts(network: nn.Module) -> None:
    """Fuse the small operations between matrix products. Every size is left open, so lengths may vary."""
    for part in network.modules():
        if isinstance(part, Compilable):
            part.compile(dynamic=True)


def is_eager_on_cpu(values: Tensor) -> bool:
    """Whether it pays to arrange a computation for the CPU's kernels and cache. A compiler does its own."""
    return values.is_cpu and not torch.compiler.is_compiling()


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. PyTorch gives float32 to MKL, which is half as fast as oneDNN on AMD's AVX-512 cores."""
    if (
        _HAS_WIDE_ONEDNN
        and is_eager_on_cpu(values)
        and values.dtype == torch.float32
        and values.numel() * len(weight) >= _MIN_ONEDNN_PRODUCTS
        and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    ):
        return torch.ops.mkldnn._linear_pointwise(values.contiguous(), weight, bias, "none", [], "")
    return F.linear(values, weight, bias)


class FrozenLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.in_features, self.out_features = layer.in_features, layer.out_features

    def forward(self, values: Tensor) -> Tensor:
        return linear(values, self.weight, self.bias)


class Mlp(nn.Module):
    def __init__(
        self, inputs: int, hidden: int, outputs: int | None = None, gelu: Literal["none", "tanh"] = "none"
    ) -> None:
        super().__init__()
        self.expand = nn.Linear(inputs, hidden)
        self.project = nn.Linear(hidden, outputs or inputs)
        self.gelu = gelu

    def forward(self, tokens: Tensor) -> Tensor:
        activation = tanh_gelu if self.gelu == "tanh" else F.gelu
        return self.project(activation(self.expand(tokens)))


def spare_columns(count: int, like: Tensor) -> int:
    """The zeros to add to rows of `count` numbers: a GPU's fastest half products need multiples of 8."""
    return 0 if like.is_cpu else -count % 8


def linear_of_parts(parts: Sequence[Tensor], weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer on parts (..., C) joined, with its inputs and outputs padded where that pays.

    The last part may bring its `spare_columns` of zeros along, which spares a copy.
    """
    outputs, inputs = weight.shape
    more_inputs, more_outputs = spare_columns(inputs, weight), spare_columns(outputs, weight)
    if missing := inputs + more_inputs - sum(part.shape[-1] for part in parts):
        parts = [*parts, parts[0].new_zeros(*parts[0].shape[:-1], min(missing, more_inputs))]
    if more_inputs or more_outputs:
        weight = F.pad(weight, (0, more_inputs, 0, more_outputs))
        bias = bias if bias is None else F.pad(bias, (0, more_outputs))
    return linear(torch.cat(list(parts), -1) if len(parts) > 1 else parts[0], weight, bias)[..., :outputs]


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    """(B, L, heads * D) -> (B, heads, L, D)."""
    return tokens.unflatten(-1, (heads, -1)).transpose(-3, -2)


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None, few_shapes: bool = False
) -> Tensor:
    """Fused attention on (B, heads, L, D) -> (B, L, heads * D). `mask` is true where attending is allowed.

    On recent GPUs PyTorch prefers cuDNN's kernel, which is the fastest but plans for half a second at each
    new shape. So it is allowed only with `few_shapes`.
    """
    with nullcontext() if few_shapes or queries.is_cpu else sdpa_kernel(_WITHOUT_PLANS):
        attended = F.scaled_dot_product_attention(queries, keys, values, mask)
    return attended.transpose(-3, -2).flatten(-2)


def resize_frames(frames: Tensor, size: tuple[int, int], antialias: bool = False) -> Tensor:
    """(T, H, W, 3) uint8 -> (T, 3, *size) float32 in [0, 1], channels-last, resized edge to edge."""

    def resize(block: Tensor) -> Tensor:
        images = block.permute(0, 3, 1, 2).float()
        return F.interpolate(images, size, mode="bilinear", antialias=antialias).div_(255)

    images = blockwise(resize, frames, item_size=frames[0].numel())
    return images.contiguous(memory_format=torch.channels_last)
