"""CoTracker3's loop of correlating, attending along the track and updating, with the geometry built in.

The official network must learn from scratch that a correlation peak means "move there". Here the peaks are
read off directly, and the transformer only learns how far to believe each.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.base import EncoderNetwork, StudentSpec, compute_dtype
from pseudotrack.networks.cotracker.transformer import Block
from pseudotrack.networks.first_tiny.encoder import STRIDES, Encoder
from pseudotrack.networks.first_tiny.evidence import (
    LEVEL_EVIDENCE,
    MOTION_EVIDENCE,
    read_level,
    read_motion,
)
from pseudotrack.networks.first_tiny.first_pass import first_pass
from pseudotrack.networks.first_tiny.losses import Targets, closeness_loss, matching_loss
from pseudotrack.networks.first_tiny.matching import features_at
from pseudotrack.networks.first_tiny.smoother import reconcile
from pseudotrack.networks.initial import head
from pseudotrack.networks.layers import Mlp
from pseudotrack.networks.losses import LossSettings
from pseudotrack.networks.prediction import Batch, Estimate, Prediction, Window
from pseudotrack.tracks import VisibilityRule

_TOKEN = len(STRIDES) * LEVEL_EVIDENCE + MOTION_EVIDENCE + 2
_MOTION_OUTPUTS = [4, 4, 3]  # gates on the measured offsets, free corrections, and the smoother's weights
_STARTING_LOG_WEIGHTS = (-1, 0, -4)  # of anchor, link and steadiness
_LOG_WEIGHT_LIMIT = 8


@dataclass(frozen=True)
class TinyConfig:
    widths: tuple[int, int, int] = (16, 48, 80)
    channels: tuple[int, int] = (16, 48)
    width: int = 64
    heads: int = 4
    layers: int = 3


class FirstTinyNetwork(EncoderNetwork):
    architecture = "tiny"
    spec = StudentSpec(
        size_multiple=4,
        max_frames=128,
        rule=VisibilityRule(0.4, times_confidence=True),
        inherits_doubt=False,  # its answers stay those of 0.2.0
        half_weights=True,
        optimiser="muon",
        learning_rate=1e-3,
        pretraining_rate=5e-3,
        training_iterations=2,
        track_weight=0.05,
        licence="Apache-2.0",
    )
    sizes = {"full": TinyConfig(), "debug": TinyConfig((8, 8, 8), (8, 8), 16, 2, 1)}

    def __init__(self, config: TinyConfig) -> None:
        super().__init__(config)
        self.encoder = Encoder(config.widths, config.channels)
        self.log_sharpness = nn.Parameter(torch.full((len(STRIDES),), 3.0))
        self.embedding = Mlp(_TOKEN, 2 * config.width, config.width)
        self.blocks = nn.ModuleList(
            Block(config.width, config.heads, 2 * config.width) for _ in range(config.layers)
        )
        self.motion_head = head(config.width, sum(_MOTION_OUTPUTS))
        self.visibility_head = head(config.width, 2)

    def follow(self, levels: list[Tensor], queries: Tensor, iterations: int) -> Prediction:
        query_frame = queries[..., 0].long()
        looks = [
            features_at(maps, query_frame, queries[..., 1:] / stride)
            for maps, stride in zip(levels, STRIDES, strict=True)
        ]
        elapsed = torch.arange(levels[0].shape[1], device=queries.device) - query_frame[..., None]
        xy = first_pass(levels[1], looks[1], queries)
        estimates = [Estimate(xy, torch.zeros_like(xy))]
        for _ in range(iterations):
            estimates.append(self.checkpointed(self._refine, levels, looks, elapsed, estimates[-1]))
        return Prediction([Window.of(estimates[1:])], extras=(levels, looks))

    def loss(self, prediction: Prediction, batch: Batch, settings: LossSettings) -> dict[str, Tensor]:
        (levels, looks), targets = prediction.extras, Targets(batch.xy, batch.weight * batch.visible)
        own = matching_loss(levels, looks, targets) + closeness_loss(prediction.windows[0].xy, targets)
        return super().loss(prediction, batch, settings) | {"auxiliary": settings.auxiliary_weight * own}

    def _refine(
        self, levels: list[Tensor], looks: list[Tensor], elapsed: Tensor, estimate: Estimate
    ) -> Estimate:
        xy = estimate.xy.detach()
        evidence, offsets = [], []
        for level, stride in enumerate(STRIDES):
            sharpness = self.log_sharpness[level].float().exp()
            seen, cells = read_level(levels[level], looks[level], xy / stride, elapsed, sharpness)
            evidence.append(seen)
            offsets.append(cells * stride)
        tokens = torch.cat([*evidence, read_motion(xy, elapsed), estimate.logits / 4], -1)
        tokens = self._attend(self.embedding(tokens.to(compute_dtype(self))))
        gates, nudge, weights = self.motion_head(tokens).float().split(_MOTION_OUTPUTS, -1)
        # Over both levels: the move to the query's match (anchor), and to the neighbouring frame's (link).
        gated = (0.5 + gates).unflatten(-1, (len(STRIDES), 2, 1)) * torch.stack(offsets, 3)
        anchor, link = (gated.sum(3) + nudge.unflatten(-1, (2, 2))).unbind(-2)
        log_weights = 3 * weights + weights.new_tensor(_STARTING_LOG_WEIGHTS)
        weights = (_LOG_WEIGHT_LIMIT * torch.tanh(log_weights / _LOG_WEIGHT_LIMIT)).exp()
        return Estimate(
            reconcile(xy, anchor, link, weights, elapsed), estimate.logits + self.visibility_head(tokens)
        )

    def _attend(self, tokens: Tensor) -> Tensor:
        """Attention fades with distance in time, faster in some heads, so that any clip length will do."""
        time = torch.arange(tokens.shape[2], device=tokens.device)
        fading = 0.5 ** torch.arange(self.config.heads, device=tokens.device)
        bias = (-fading[:, None, None] * (time - time[:, None]).abs()).to(tokens.dtype)[None]
        tracks = tokens.flatten(0, 1)
        for block in self.blocks:
            tracks = block(tracks, mask=bias)
        return F.layer_norm(tracks, tracks.shape[-1:]).view_as(tokens)
