"""Instance normalisation of channels-last maps (F, C, H, W), with its statistics in float32.

PyTorch's own kernels would copy the maps out of that layout, and the next convolution would copy them back.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.layers import is_eager_on_cpu

_EPSILON = 1e-5
_PIXELS = (2, 3)


class InstanceNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))

    def forward(self, maps: Tensor) -> Tensor:
        return instance_norm(maps, self.weight, self.bias)


def instance_norm(maps: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    exact = torch.promote_types(maps.dtype, torch.float32)
    weight = maps.new_ones(maps.shape[1], dtype=exact) if weight is None else weight.to(exact)
    bias = torch.zeros_like(weight) if bias is None else bias.to(exact)
    if not is_eager_on_cpu(maps):
        return _InFewPasses.apply(maps, weight[:, None, None], bias[:, None, None])
    # Each frame is a batch of its own.
    frames = [
        F.batch_norm(one, None, None, weight, bias, training=True, eps=_EPSILON) for one in maps.split(1)
    ]
    return frames[0] if len(frames) == 1 else torch.cat(frames)


class _InFewPasses(torch.autograd.Function):
    """A GPU sums half values in float32 as it reads them. Autograd would take twice the passes backwards."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        mean = maps.mean(_PIXELS, keepdim=True, dtype=weight.dtype)
        length = torch.linalg.vector_norm(maps, 2, _PIXELS, keepdim=True, dtype=weight.dtype)
        variance = length.square_().div_(maps[0, 0].numel()).addcmul_(mean, mean, value=-1)
        inverse = variance.add_(_EPSILON).clamp_(min=_EPSILON).rsqrt_()
        scale = weight * inverse
        context.save_for_backward(maps, mean, inverse, scale)
        return _affine(maps, scale, bias.addcmul(mean, scale, value=-1))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps, mean, inverse, scale = context.saved_tensors
        to_bias, products = (
            each.sum(_PIXELS, keepdim=True, dtype=mean.dtype) for each in (gradient, gradient * maps)
        )
        to_weight, share = (products - mean * to_bias) * inverse, -scale / maps[0, 0].numel()
        slope = share * inverse * to_weight
        to_maps = _affine(maps, slope, share * to_bias - slope * mean).addcmul_(gradient, scale)
        return to_maps, to_weight.sum(0), to_bias.sum(0)


def _affine(maps: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Computed in the format of `scale`, and stored in that of the maps."""
    if torch.compiler.is_compiling():
        return torch.addcmul(shift, maps, scale).to(maps.dtype)
    return torch.addcmul(shift, maps, scale, out=torch.empty_like(maps))
