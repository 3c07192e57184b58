"""Finding a feature in a map: to a fraction of a cell, through a whole clip, and as a training loss."""

import torch
from torch import Tensor

from pseudotrack.networks.cotracker.base import Targets
from pseudotrack.networks.cotracker.tiny.encoder import STRIDES
from pseudotrack.networks.patches import correlate_patches, sample_patches

RADIUS = 3
_SHARPNESS = 20.0  # turns cosine similarities into logits

# How the first pass through a clip weighs continuity against looking like the query.
_REACH = 24.0  # pixels from the expected position within which the last frame's look counts
_CONTINUITY = 1.0
_JUMP_COST = 0.001  # similarity per pixel from the expected position
_MOMENTUM = 0.6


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


@torch.no_grad()
def follow(maps: Tensor, looks: Tensor, queries: Tensor) -> Tensor:
    """Rough tracks (B, N, T, 2) in pixels, made a frame at a time outwards from each query.

    A point goes where the search map (B, T, H, W, C) looks most like its query feature (B, N, C), with a bonus
    for nearby cells that look as it did one frame ago. So it survives a change of appearance, and yet is found
    again anywhere after an occlusion.
    """
    frames, query_frame = maps.shape[1], queries[..., :1]
    tracks = queries[:, :, None, 1:].repeat(1, 1, frames, 1)
    first, last = int(query_frame.min()), int(query_frame.max())
    for direction, times in ((1, range(first + 1, frames)), (-1, range(last - 1, -1, -1))):
        xy, velocity, recent = queries[..., 1:], torch.zeros_like(queries[..., 1:]), looks
        for time in times:
            started = (time - query_frame) * direction > 0
            found = _best_match(maps[:, time], looks, recent, xy + _MOMENTUM * velocity)
            found = torch.where(started, found, xy)
            velocity, xy = found - xy, found
            velocity = velocity * (velocity.norm(dim=-1, keepdim=True) < 2 * _REACH)
            here = features_at(
                maps, torch.full_like(started[..., 0], time, dtype=torch.long), xy / STRIDES[1]
            )
            recent = torch.where(started, here, looks)
            tracks[:, :, time] = torch.where(started, xy, tracks[:, :, time])
    return tracks


def _best_match(maps: Tensor, looks: Tensor, recent: Tensor, expected: Tensor) -> Tensor:
    _, height, width, _ = maps.shape
    cells = maps.flatten(1, 2).mT
    x, y = (torch.arange(side, device=maps.device) * STRIDES[1] for side in (width, height))
    across, down = (x - expected[..., :1]).square(), (y - expected[..., 1:]).square()
    distance = (down[..., None] + across[..., None, :]).flatten(2)
    nearness = (distance / _REACH**2).add_(1).reciprocal_()
    score = (recent @ cells).float().mul_(nearness).mul_(_CONTINUITY).add_(looks @ cells)
    best = score.sub_(distance.sqrt_(), alpha=_JUMP_COST).max(-1).indices
    cell = torch.stack([best % width, best // width], -1).float()
    around = correlate_patches(maps[:, None], cell[:, :, None], (looks + recent)[:, :, None] / 2, 1)
    return (cell + peak_offset(_SHARPNESS * around[:, :, 0, :, :, 0])) * STRIDES[1]


def matching_loss(levels: list[Tensor], looks: list[Tensor], targets: Targets) -> Tensor:
    """Cross-entropy of picking the true position: in the whole search map, and nearby in the fine one."""
    weight = targets.weight.transpose(1, 2).float()
    xy = targets.xy.transpose(1, 2).where(weight[..., None] > 0, 0)
    (fine, search), (fine_look, search_look) = levels, (_SHARPNESS * look for look in looks)
    nearby = correlate_patches(fine, xy / STRIDES[0], fine_look[:, :, None], RADIUS).flatten(3).float()
    fine_loss = -nearby.log_softmax(-1)[..., nearby.shape[-1] // 2]
    everywhere = (search_look @ search.flatten(1, 3).mT).unflatten(-1, (search.shape[1], -1)).float()
    at_truth = (features_along(search, xy / STRIDES[1]) * search_look[:, :, None]).sum(-1)
    search_loss = everywhere.logsumexp(-1) - at_truth
    return ((fine_loss + search_loss) * weight).sum() / weight.sum().clamp(min=1)
