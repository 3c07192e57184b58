"""CoTracker3's four losses, and a fifth that holds visibility to the starting model's.

Each clip is normalised by itself, so a step's gradient does not depend on how its clips are spread over
batches and workers. I is the number of iterations, and S the frames of a window.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pseudotrack.networks.prediction import Batch, Window

_TERMS = ("track_visible", "track_occluded", "visibility", "confidence")
_VISIBLE_WEIGHT, _OCCLUDED_WEIGHT = 0.05, 0.01
_ITERATION_DECAY = 0.8


class LossSettings(NamedTuple):
    """The recipe's settings of these names."""

    track_weight: float = 1.0
    auxiliary_weight: float = 1.0
    huber_delta: float = 6.0
    confidence_radius: float = 12.0


def tracking_losses(
    windows: Sequence[Window], batch: Batch, settings: LossSettings, causal: bool
) -> dict[str, Tensor]:
    """The weighted terms, averaged over clips. `causal` ignores tracks before their query."""
    xy, weight, track_weight = batch.xy, batch.weight, settings.track_weight
    visible = batch.visible.float()
    tracked = from_query_on(batch) if causal else weight
    seen = tracked * visible
    hidden = tracked * (1 - visible) * batch.located
    judged = weight * batch.teaches_visibility[:, None, None]

    terms = []
    for window in windows:
        span = slice(window.start, window.start + window.xy.shape[2])
        error = window.xy - xy[:, span]
        huber = F.huber_loss(error, torch.zeros_like(error), reduction="none", delta=settings.huber_delta)
        close = error.detach().square().sum(-1) <= settings.confidence_radius**2
        terms += [
            track_weight * _VISIBLE_WEIGHT * _track_term(huber, seen[:, span]),
            track_weight * _OCCLUDED_WEIGHT * _track_term(error.abs(), hidden[:, span]),
            cross_entropy(window.visibility_logit, visible[:, span], judged[:, span]),
            cross_entropy(window.confidence_logit, close.float(), (judged * visible)[:, span]),
        ]
    return dict(zip(_TERMS, torch.stack(terms).view(len(windows), -1).mean(0), strict=True))


def holding_loss(windows: Sequence[Window], starting: Sequence[Window], batch: Batch) -> Tensor:
    """Divergence of the visibility from the starting model's, on the clips that do not teach it."""
    weight = ~batch.teaches_visibility[:, None, None]
    terms = []
    for window, anchor in zip(windows, starting, strict=True):
        target = anchor.visibility_logit.sigmoid()
        entropy = cross_entropy(anchor.visibility_logit, target, weight)
        terms.append(cross_entropy(window.visibility_logit, target, weight) - entropy)
    return torch.stack(terms).mean()


def distance_huber(error: Tensor, delta: float) -> Tensor:
    """The Huber loss (...) of the length of `error` (..., 2). Its gradient is finite at 0."""
    square = error.square().sum(-1)
    return torch.where(square < delta**2, square / 2, delta * (square.clamp(min=delta**2).sqrt() - delta / 2))


def mean_per_clip(cost: Tensor, weight: Tensor) -> Tensor:
    """Each clip's mean of `cost` (..., B, T, N) under `weight` (B, T, N)."""
    return (cost * weight).sum((-2, -1)) / (weight.sum((-2, -1)) + 1e-6)


def from_query_on(batch: Batch) -> Tensor:
    """The labels' weight (B, T, N), but 0 before each query."""
    times = torch.arange(batch.xy.shape[1], device=batch.xy.device)[:, None]
    return batch.weight * (times >= batch.queries[:, None, :, 0])


def _track_term(cost: Tensor, weight: Tensor) -> Tensor:
    """The mean of `cost` (I, B, S, N, 2) under `weight` (B, S, N). Later iterations count more."""
    per_clip = mean_per_clip(cost.mean(-1), weight)
    decay = _ITERATION_DECAY ** torch.arange(len(cost) - 1, -1, -1, device=cost.device)
    return (decay[:, None] * per_clip).mean()


def cross_entropy(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    loss = F.binary_cross_entropy_with_logits(logits, target.expand_as(logits), reduction="none")
    return (loss * weight).mean()
