"""Reading features from a map, and finding one again to a fraction of a cell."""

import torch
from torch import Tensor

from pseudotrack.networks.patches import sample_patches

RADIUS = 3
SHARPNESS = 20.0  # turns cosine similarities into logits


def features_along(maps: Tensor, xy: Tensor) -> Tensor:
    """The feature (B, N, T, C) under each position (B, N, T, 2), given in cells."""
    frame = torch.arange(xy.shape[2], device=xy.device).expand(xy.shape[:3])
    return features_at(maps, frame, xy)


def features_at(maps: Tensor, frame: Tensor, xy: Tensor) -> Tensor:
    return sample_patches(maps, frame, xy, 0)[..., 0, 0, :]


def peak_offset(logits: Tensor) -> Tensor:
    """The soft arg-max (..., 2) of patches (..., K, K), in cells from their centre."""
    steps = torch.arange(logits.shape[-1], device=logits.device) - (logits.shape[-1] - 1) / 2
    weights = logits.float().flatten(-2).softmax(-1).view(logits.shape)
    return torch.stack([(weights.sum(axis) * steps).sum(-1) for axis in (-2, -1)], -1)
