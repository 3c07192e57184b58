"""What trains the encoder, and what trains each choice that a step makes. Shapes start with (B, T, N)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pseudotrack.networks.tiny.matching import RADII, SHARPNESS, Level, features_at, peak_near
from pseudotrack.networks.tiny.step import Trace

_CLOSE_ENOUGH = 0.5  # pixels
_GUESS_SCALE, _CANDIDATE_SCALE = 3.0, 3.0  # pixels of error that hardly matter before the refinement


def matching_loss(levels: list[Level], xy: Tensor, weight: Tensor) -> Tensor:
    """Each point must be found by its look in another frame: in the whole map, and to a fraction of a cell.

    `levels` hold the B * T frames, and `weight` is 0 where a point is not known to be visible.
    """
    batch, frames, points, _ = xy.shape
    time, number = torch.arange(frames, device=xy.device)[:, None], torch.arange(points, device=xy.device)
    source = (time + 1 + number % max(frames - 1, 1)) % frames

    def from_source(values: Tensor) -> Tensor:
        return values.unflatten(0, (batch, frames))[:, source, number].flatten(0, 1)

    xy, weight = xy.flatten(0, 1), weight.flatten(0, 1)
    weight = torch.minimum(weight, from_source(weight))
    loss = torch.zeros_like(weight)
    for index, level in enumerate(levels):
        if torch.is_grad_enabled() and not level.maps.requires_grad:  # frozen
            continue
        own = features_at(level, xy)
        look = from_source(own)
        if index < len(RADII):
            peak = peak_near(level, xy, torch.stack([look, own], 2), RADII[index])
            error = peak.offset[:, :, 0] - from_source(peak.offset[:, :, 1])
            loss = loss + 0.5 * _log_error(error, _CLOSE_ENOUGH * level.stride / 2)
        if index == 0:
            loss = (
                loss
                - 0.5
                * (SHARPNESS * peak.similarity[:, :, 0]).log_softmax(-1)[..., (2 * RADII[0] + 1) ** 2 // 2]
            )
        else:
            everywhere = SHARPNESS * look @ level.maps.flatten(1, 2).mT
            at_truth = SHARPNESS * (look * own).sum(-1)
            # With the true position among the rivals, blurred features cannot push the loss below zero.
            loss = loss + torch.logaddexp(everywhere.logsumexp(-1), at_truth) - at_truth
    return _mean(loss, weight)


def choice_loss(trace: Trace, xy: Tensor, weight: Tensor) -> Tensor:
    """Choosing the candidate nearest to the truth, and guessing well where the point will be."""
    merit = -1.5 * _log_error(trace.candidates - xy[..., None, :], _CANDIDATE_SCALE)
    loss = 0.25 * _log_error(trace.guesses - xy[..., None, :], _GUESS_SCALE).sum(-1)
    for scores, share in ((trace.first_scores, 0.3), (trace.scores, 1.0)):
        wanted = merit[..., : scores.shape[-1]].softmax(-1)
        loss = loss + share * F.kl_div(scores.log_softmax(-1), wanted, reduction="none").sum(-1)
    return _mean(loss, weight)


def closeness_loss(refined: Tensor, xy: Tensor, weight: Tensor) -> Tensor:
    """The logarithm of the error of each refinement: the last pixel counts, and strays hardly do."""
    return _mean(_log_error(refined - xy[..., None, :], _CLOSE_ENOUGH).mean(-1), weight)


def _log_error(error: Tensor, scale: float) -> Tensor:
    return (error.square().sum(-1) / scale**2).log1p()


def _mean(loss: Tensor, weight: Tensor) -> Tensor:
    return (loss * weight).sum() / weight.sum().clamp(min=1)
