"""Rough tracks for the refinement to start from, made a frame at a time outwards from each query.

A point goes where the search map looks most like its query, with a bonus for cells that are near where it is
expected and look as it lately did. So it survives a change of appearance, and yet is found again anywhere
after an occlusion. Nothing here is learnt.
"""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from pseudotrack.networks.first_tiny.encoder import STRIDES
from pseudotrack.networks.first_tiny.matching import SHARPNESS, features_at, peak_offset
from pseudotrack.networks.layers import blockwise
from pseudotrack.networks.patches import correlate_patches

_STRIDE = STRIDES[1]
_BONUS = 0.5  # the weight of the recent look, against 1 for the query's
_REACH = 20.0  # pixels from the expected position at which the bonus has halved
_JUMP_COST = 0.0005  # similarity lost for each pixel from the expected position
_FAMILIAR = 0.7  # a match less similar than this to the recent look is probably an occluder
_ADAPTATION = 0.3  # how far a familiar match moves the recent look
_MOMENTUM = 0.5


@torch.no_grad()
def first_pass(maps: Tensor, looks: Tensor, queries: Tensor) -> Tensor:
    """Search maps (B, T, H, W, C) and the queries' features (B, N, C) -> tracks (B, N, T, 2) in pixels."""
    # In order of their frames, the points that have set out are at one end, and only they are searched for.
    order = queries[..., :1].argsort(dim=1, stable=True)
    looks, queries = looks.take_along_dim(order, 1), queries.take_along_dim(order, 1)
    query_frame, origin = queries[..., :1], queries[..., 1:]
    frames, points = maps.shape[1], queries.shape[1]
    clock = torch.arange(frames, device=maps.device)
    earlier, later = torch.stack([query_frame < clock, query_frame > clock]).sum(2).amax(1).tolist()
    forwards = [(time, slice(earlier[time])) for time in range(frames) if earlier[time]]
    backwards = [(time, slice(points - later[time], None)) for time in reversed(range(frames)) if later[time]]
    tracks = origin[:, :, None].repeat(1, 1, frames, 1)
    for direction, steps in ((1, forwards), (-1, backwards)):
        xy, velocity, recent = origin, torch.zeros_like(origin), F.normalize(looks, dim=-1)
        for time, some in steps:
            started = (time - query_frame) * direction > 0
            found = xy + _MOMENTUM * velocity
            found[:, some] = _best_match(maps[:, time], looks[:, some], recent[:, some], found[:, some])
            tracks[:, :, time] = found.where(started, tracks[:, :, time])
            frame = torch.full_like(query_frame[..., 0], time, dtype=torch.long)
            seen = F.normalize(features_at(maps, frame, found / _STRIDE), dim=-1)
            trust = started * (SHARPNESS * ((seen * recent).sum(-1, keepdim=True) - _FAMILIAR)).sigmoid()
            recent = F.normalize(recent.lerp(seen, _ADAPTATION * trust), dim=-1)
            step = trust * (found - xy)
            xy, velocity = xy + step, step * (step.norm(dim=-1, keepdim=True) < 2 * _REACH)
    return tracks.take_along_dim(order.argsort(1)[..., None], 1)


def _best_match(maps: Tensor, looks: Tensor, recent: Tensor, expected: Tensor) -> Tensor:
    """In one frame's maps (B, H, W, C), the position (B, N, 2) with the highest score."""
    points_first = (part.transpose(0, 1) for part in (looks, recent, expected))
    cell = blockwise(partial(_best_cell, maps), *points_first, item_size=2 * maps[..., 0].numel()).transpose(
        0, 1
    )
    around = correlate_patches(maps[:, None], cell[:, :, None], (looks + recent)[:, :, None] / 2, 1)
    return (cell + peak_offset(SHARPNESS * around[:, :, 0, :, :, 0])) * _STRIDE


def _best_cell(maps: Tensor, *points_first: Tensor) -> Tensor:
    looks, recent, expected = (part.transpose(0, 1) for part in points_first)
    _, height, width, _ = maps.shape
    cells = maps.flatten(1, 2).mT
    x, y = (torch.arange(side, device=maps.device) * _STRIDE for side in (width, height))
    across, down = (x - expected[..., :1]).square(), (y - expected[..., 1:]).square()
    spread = (_REACH**2 + down[..., None] + across[..., None, :]).flatten(2)
    score = (looks @ cells).float().addcdiv_(recent @ cells, spread, value=_BONUS * _REACH**2)
    score = score.sub_(spread.sqrt_(), alpha=_JUMP_COST).unflatten(2, (height, width))
    # Row first, then column: `amax` is several times faster than `argmax`.
    row = score.amax(3).argmax(2, keepdim=True)
    column = score.take_along_dim(row[..., None], 2).argmax(3)
    return torch.cat([column, row], -1).float().transpose(0, 1)
