"""What the transformer is shown about each frame of a track, scaled to about unit size.

`elapsed` (B, N, T) counts the frames since each track's query.
"""

import torch
from torch import Tensor

from pseudotrack.networks.first_tiny.matching import RADIUS, features_along, peak_offset
from pseudotrack.networks.patches import correlate_patches

_PATCH = (2 * RADIUS + 1) ** 2
LEVEL_EVIDENCE = (
    3 * (_PATCH + 2) + 2 * 3
)  # three patches with two misfits each; two offsets with their lengths
MOTION_EVIDENCE = 3 * 3 + 2


def read_level(
    maps: Tensor, look: Tensor, xy: Tensor, elapsed: Tensor, sharpness: Tensor
) -> tuple[Tensor, Tensor]:
    """Compare each patch with the query and with the next frame towards it.

    Gives evidence (B, N, T, LEVEL_EVIDENCE), and where those two match (B, N, T, 2, 2), in cells.
    """
    own = features_along(maps, xy)
    templates = torch.stack([look[:, :, None].expand_as(own), _towards_query(own, elapsed), own], 3)
    similarity = correlate_patches(maps, xy, templates, RADIUS).movedim(-1, 3).contiguous()
    peaks = peak_offset(similarity * sharpness)
    # A feature's soft peak is off centre even in its own frame. Taking that away leaves the motion.
    bias = peaks[..., 2, :]
    query_bias = (bias * (elapsed == 0)[..., None]).sum(2, keepdim=True)
    offsets = peaks[..., :2, :] - torch.stack([query_bias.expand_as(bias), _towards_query(bias, elapsed)], 3)
    # The transformer judges the matches, but does not shape the features: that is the losses' job.
    similarity = similarity.detach().flatten(-2)
    best, centre = similarity.amax(-1), similarity[..., _PATCH // 2]
    misfit = (1.01 - torch.cat([best, centre], -1)).clamp(min=0.01).log() + 2
    moves = offsets.detach()
    evidence = [2 * similarity.flatten(-2) - 1, misfit, moves.flatten(-2), (moves.norm(dim=-1) + 0.05).log()]
    return torch.cat(evidence, -1), offsets


def _towards_query(values: Tensor, elapsed: Tensor) -> Tensor:
    """For values (B, N, T, C), those of the neighbouring frame on the query's side."""
    neighbour = torch.arange(values.shape[2], device=values.device) - elapsed.sign()
    return values.gather(2, neighbour[..., None].expand_as(values))


def read_motion(xy: Tensor, elapsed: Tensor) -> Tensor:
    """(B, N, T, MOTION_EVIDENCE): the steps into and out of a frame, their change, the query's nearness."""
    before = xy.diff(dim=2, prepend=xy[:, :, :1])
    after = xy.diff(dim=2, append=xy[:, :, -1:])
    later = (elapsed >= 0)[..., None]
    steps = torch.stack([before.where(later, -after), after.where(later, -before), after - before], 3)
    nearness = torch.stack([elapsed == 0, elapsed.abs() == 1], -1)
    return torch.cat([(steps / 4).asinh().flatten(-2), steps.norm(dim=-1).log1p() - 1, nearness], -1)
