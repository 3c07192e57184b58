"""What the endpoint step and the trajectory step share: codes for place and time, and the output head."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.precision import autocast

_OCTAVES = 16


class Float32Linear(nn.Linear):
    """For layers that read or write positions, which mixed precision would round by more than a voxel."""

    def forward(self, values: Tensor) -> Tensor:
        with autocast(values.device, torch.float32):
            return F.linear(values.float(), self.weight, self.bias)


class PlaceCode(Float32Linear):
    def __init__(self, width: int) -> None:
        super().__init__(3 + 6 * _OCTAVES, width)

    def forward(self, points: Tensor) -> Tensor:
        """(..., 3) -> (..., width)."""
        frequencies = 2.0 ** torch.arange(-2, _OCTAVES - 2, device=points.device)
        angles = (frequencies[:, None] * points[..., None, :]).flatten(-2)
        return super().forward(torch.cat([points, angles.sin(), angles.cos()], -1))


class TimeCode(nn.Linear):
    def __init__(self, width: int) -> None:
        super().__init__(width, width)

    def of_frames(self, first: int, stop: int) -> Tensor:
        """(stop - first, width)."""
        half, device = self.in_features // 2, self.weight.device
        frequencies = 10000 ** (-torch.arange(half, device=device) / (half - 1))
        angles = torch.arange(first, stop, device=device)[:, None] * frequencies
        return self(torch.cat([angles.sin(), angles.cos()], -1))


def silu_mlp(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
    )


class Estimate(NamedTuple):
    xyz: Tensor  # (..., 3)
    visibility: Tensor  # (...,) logits
    confidence: Tensor  # (...,) at least 1. Its loss was off in training, so it must not filter labels.


class MotionHead(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.hidden = silu_mlp(inputs, width)
        self.shift = Float32Linear(width, 3)
        self.scores = nn.Linear(width, 2)

    def forward(self, features: Tensor, xyz: Tensor) -> Estimate:
        hidden = self.hidden(features)
        visibility, confidence = self.scores(hidden).float().unbind(-1)
        return Estimate(xyz + self.shift(hidden), visibility, 1 + confidence.exp())
