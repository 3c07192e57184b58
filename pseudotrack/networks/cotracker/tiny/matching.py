"""Finding a feature in a map: to a fraction of a cell, and as a training loss."""

import torch
from torch import Tensor

from pseudotrack.networks.cotracker.base import Targets
from pseudotrack.networks.cotracker.tiny.encoder import STRIDES
from pseudotrack.networks.patches import correlate_patches, sample_patches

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


def matching_loss(levels: list[Tensor], looks: list[Tensor], targets: Targets) -> Tensor:
    """Cross-entropy of picking the true position: in the whole search map, and nearby in the fine one."""
    weight = targets.weight.transpose(1, 2).float()
    xy = targets.xy.transpose(1, 2).where(weight[..., None] > 0, 0)
    (fine, search), (fine_look, search_look) = levels, (SHARPNESS * look for look in looks)
    nearby = correlate_patches(fine, xy / STRIDES[0], fine_look[:, :, None], RADIUS).flatten(3).float()
    fine_loss = -nearby.log_softmax(-1)[..., nearby.shape[-1] // 2]
    everywhere = (search_look @ search.flatten(1, 3).mT).unflatten(-1, (search.shape[1], -1)).float()
    at_truth = (features_along(search, xy / STRIDES[1]) * search_look[:, :, None]).sum(-1)
    search_loss = everywhere.logsumexp(-1) - at_truth
    return ((fine_loss + search_loss) * weight).sum() / weight.sum().clamp(min=1)
