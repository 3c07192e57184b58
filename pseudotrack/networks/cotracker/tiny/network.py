"""CoTracker3's loop of correlating, attending along the track and updating, with the geometry built in.

The official network must learn from scratch that a correlation peak means "move there". Here the peaks are
read off directly, and the transformer only learns how far to believe each.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.cotracker.base import (
    Estimate,
    Prediction,
    Targets,
    TrackingNetwork,
    Window,
    compute_dtype,
)
from pseudotrack.networks.cotracker.initial import head
from pseudotrack.networks.cotracker.tiny.encoder import STRIDES, TinyEncoder
from pseudotrack.networks.cotracker.tiny.first_pass import first_pass
from pseudotrack.networks.cotracker.tiny.matching import (
    RADIUS,
    features_along,
    features_at,
    matching_loss,
    peak_offset,
)
from pseudotrack.networks.cotracker.tiny.smoother import reconcile
from pseudotrack.networks.cotracker.transformer import Block
from pseudotrack.networks.layers import Mlp
from pseudotrack.networks.patches import correlate_patches

_PATCH = (2 * RADIUS + 1) ** 2
_TOKEN = len(STRIDES) * (3 * _PATCH + 12) + 13


@dataclass(frozen=True)
class TinyConfig:
    widths: tuple[int, int, int] = (16, 48, 80)
    channels: tuple[int, int] = (16, 48)
    width: int = 64
    heads: int = 4
    layers: int = 3


class TinyNetwork(TrackingNetwork):
    architecture = "tiny"

    def __init__(self, config: TinyConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = TinyEncoder(config.widths, config.channels)
        self.log_sharpness = nn.Parameter(torch.full((len(STRIDES),), 3.0))
        self.embedding = Mlp(_TOKEN, 2 * config.width, config.width)
        self.blocks = nn.ModuleList(
            Block(config.width, config.heads, 2 * config.width) for _ in range(config.layers)
        )
        self.motion_head = head(config.width, 11)
        self.visibility_head = head(config.width, 2)

    def forward(
        self, frames: Tensor, queries: Tensor, iterations: int, targets: Targets | None = None
    ) -> Prediction:
        levels = self.encode(frames)
        query_frame = queries[..., 0].long()
        looks = [
            features_at(maps, query_frame, queries[..., 1:] / stride)
            for maps, stride in zip(levels, STRIDES, strict=True)
        ]
        elapsed = torch.arange(frames.shape[1], device=frames.device) - query_frame[..., None]
        xy = first_pass(levels[1], looks[1], queries)
        estimates = [Estimate(xy, torch.zeros_like(xy))]
        for _ in range(iterations):
            estimates.append(self.checkpointed(self._refine, levels, looks, elapsed, estimates[-1]))
        window = Window.of(estimates[1:])
        if targets is None:
            return Prediction([window])
        return Prediction(
            [window], matching_loss(levels, looks, targets) + _closeness_loss(window.xy, targets)
        )

    def _refine(
        self, levels: list[Tensor], looks: list[Tensor], elapsed: Tensor, estimate: Estimate
    ) -> Estimate:
        xy = estimate.xy.detach()
        readings = [
            _read_level(maps, look, xy / stride, elapsed, sharpness)
            for maps, look, stride, sharpness in zip(
                levels, looks, STRIDES, self.log_sharpness.float().exp(), strict=True
            )
        ]
        evidence, offsets = zip(*readings, strict=True)
        tokens = torch.cat([*evidence, _motion(xy, elapsed), estimate.logits / 4], -1)
        tokens = self._attend(self.embedding(tokens.to(compute_dtype(self))))
        gates, nudge, weights = self.motion_head(tokens).float().split([4, 4, 3], -1)
        fine, coarse = offsets[0] * STRIDES[0], offsets[1] * STRIDES[1]
        fine_gate, coarse_gate = (0.5 + gates).unflatten(-1, (2, 2, 1)).unbind(-3)
        anchor, link = (fine_gate * fine + coarse_gate * coarse + nudge.unflatten(-1, (2, 2))).unbind(-2)
        log_weights = 8 * torch.tanh((3 * weights - weights.new_tensor([1, 0, 4])) / 8)
        xy = reconcile(xy, anchor, link, log_weights.exp(), elapsed)
        return Estimate(xy, estimate.logits + self.visibility_head(tokens))

    def _attend(self, tokens: Tensor) -> Tensor:
        """Attention fades with distance in time, faster in some heads, so that any clip length will do."""
        time = torch.arange(tokens.shape[2], device=tokens.device)
        fading = 0.5 ** torch.arange(self.config.heads, device=tokens.device)
        bias = (-fading[:, None, None] * (time - time[:, None]).abs()).to(tokens.dtype)[None]
        tracks = tokens.flatten(0, 1)
        for block in self.blocks:
            tracks = block(tracks, mask=bias)
        return F.layer_norm(tracks, tracks.shape[-1:]).view_as(tokens)


def _read_level(
    maps: Tensor, look: Tensor, xy: Tensor, elapsed: Tensor, sharpness: Tensor
) -> tuple[Tensor, Tensor]:
    """Compare each patch with the query and with the next frame towards it.

    Gives evidence for the transformer (B, N, T, E), and where those two match (B, N, T, 2, 2), in cells.
    """
    own = features_along(maps, xy)
    templates = torch.stack([look[:, :, None].expand_as(own), _towards_query(own, elapsed), own], 3)
    similarity = correlate_patches(maps, xy, templates, RADIUS).movedim(-1, 3).float().contiguous()
    peaks = peak_offset(similarity * sharpness)
    # A feature's soft peak is off centre even in its own frame. Taking that away leaves the motion.
    bias = peaks[..., 2, :]
    query_bias = (bias * (elapsed == 0)[..., None]).sum(2, keepdim=True)
    offsets = torch.stack(
        [peaks[..., 0, :] - query_bias, peaks[..., 1, :] - _towards_query(bias, elapsed)], 3
    )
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


def _motion(xy: Tensor, elapsed: Tensor) -> Tensor:
    """(B, N, T, 11): the steps into and out of each frame, their difference, and nearness to the query."""
    before = xy.diff(dim=2, prepend=xy[:, :, :1])
    after = xy.diff(dim=2, append=xy[:, :, -1:])
    later = (elapsed >= 0)[..., None]
    steps = torch.stack([before.where(later, -after), after.where(later, -before), after - before], 3)
    nearness = torch.stack([elapsed == 0, elapsed.abs() == 1], -1)
    return torch.cat([(steps / 4).asinh().flatten(-2), steps.norm(dim=-1).log1p() - 1, nearness], -1)


def _closeness_loss(xy: Tensor, targets: Targets) -> Tensor:
    """The error's logarithm. Unlike Huber's loss, it cares about the last pixel and little about strays."""
    weight = targets.weight.float()
    error = (xy - targets.xy.where(weight[..., None] > 0, 0)).square().sum(-1)
    return ((error + 0.25).log().mean(0) * weight).sum() / weight.sum().clamp(min=1) - torch.tensor(
        0.25
    ).log()
