"""The two losses that `tiny` adds to CoTracker3's."""

from typing import NamedTuple

from torch import Tensor

from pseudotrack.networks.first_tiny.encoder import STRIDES
from pseudotrack.networks.first_tiny.matching import RADIUS, SHARPNESS, features_along
from pseudotrack.networks.patches import correlate_patches

_CLOSE_ENOUGH = 0.5  # pixels


class Targets(NamedTuple):
    xy: Tensor  # (B, T, N, 2) in pixels; ignored where the weight is 0
    weight: Tensor  # (B, T, N): 1 where the point is known to be visible there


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


def closeness_loss(xy: Tensor, targets: Targets) -> Tensor:
    """The logarithm of the error of xy (I, B, T, N, 2): the last pixel counts, and strays hardly do."""
    weight = targets.weight.float()
    error = (xy - targets.xy.where(weight[..., None] > 0, 0)) / _CLOSE_ENOUGH
    return (error.square().sum(-1).log1p().mean(0) * weight).sum() / weight.sum().clamp(min=1)
