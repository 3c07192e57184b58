"""CoTracker2 (Karaev et al., 2023): each track carries a feature, which is refined with its position."""

from dataclasses import replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.base import compute_dtype
from pseudotrack.networks.cotracker.codes import place_code, time_code
from pseudotrack.networks.cotracker.config import (
    LEVELS,
    PATCH,
    RADIUS,
    STRIDE,
    WRAPPER,
    CoTrackerConfig,
    official_protocols,
    with_debug,
)
from pseudotrack.networks.cotracker.encoder import Encoder
from pseudotrack.networks.cotracker.official import COTRACKER2_NAMES
from pseudotrack.networks.cotracker.sliding import SlidingNetwork
from pseudotrack.networks.cotracker.transformer import UpdateTransformer
from pseudotrack.networks.initial import head
from pseudotrack.networks.patches import correlate_patches, sample_patches
from pseudotrack.networks.prediction import Estimate

_FREQUENCIES = 32
_FREQUENCY_STEP = 1000 / _FREQUENCIES  # radians a cell


class CoTracker2(SlidingNetwork):
    architecture = "cotracker2"
    # It cannot be trained: it has no confidence, and tells visibility only after the last iteration.
    spec = replace(WRAPPER, causal=True, streams=True, trainable=False)
    protocols = official_protocols(spec)
    sizes = with_debug(CoTrackerConfig(window=16, layers=6))
    official_names, official_windows = COTRACKER2_NAMES, (8, 16)
    official_tables = ("time_emb", "pos_emb")
    starting_logit = 10.0
    # Points whose query lies beyond the window affect no other, and their results there mean nothing.
    refines_waiting = True

    def __init__(self, config: CoTrackerConfig) -> None:
        super().__init__(config)
        self.encoder = Encoder(config, unit_length=False)
        self.embedding = nn.Linear(2 + 4 * _FREQUENCIES + LEVELS * PATCH + config.channels + 2, config.width)
        self.transformer = UpdateTransformer(config)
        self.motion_head = head(config.width, 2 + config.channels)
        self.feature_norm = nn.LayerNorm(config.channels)
        self.feature_update = nn.Linear(config.channels, config.channels)
        self.visibility_head = nn.Linear(config.channels, 1)

    def frozen(self, device: torch.device, dtype: torch.dtype, compile: bool) -> Self:
        self.refines_waiting = False
        return super().frozen(device, dtype, compile)

    def query_features(self, levels: list[Tensor], frame: Tensor, xy: Tensor) -> Tensor:
        return sample_patches(levels[0], frame, xy.flip(-1) / STRIDE, 0)

    def refine_window(
        self,
        levels: list[Tensor],
        features: Tensor,
        estimate: Estimate,
        query_frame: Tensor,
        start: int,
        iterations: int,
    ) -> list[Estimate]:
        length, width, dtype = self.config.window, self.embedding.in_features, compute_dtype(self)
        waiting = query_frame >= start + length
        if not self.refines_waiting and not (live := ~waiting.all(0)).all():
            if not live.any():
                return [estimate] * iterations
            some = Estimate(*(part[:, live] for part in estimate))
            refined = self.refine_window(
                levels, features[:, live], some, query_frame[:, live], start, iterations
            )
            return [_with_points(estimate, live, each) for each in refined]
        slots = torch.arange(length, device=features.device)
        unsettled = (start + slots >= query_frame[..., None]) & (slots >= (length // 2 if start else 0))
        flags = torch.stack([unsettled, estimate.logits[..., 0]], -1)
        mask = waiting if waiting.any() else None
        cells = estimate.xy / STRIDE
        codes = time_code(length, width, length, cells.device) + place_code(cells[:, :, :1], width)
        features = features[:, :, 0].float().expand(-1, -1, length, -1)
        estimates = []
        for _ in range(iterations):
            tokens = torch.cat(
                [_offset_code(cells), *_correlations(levels, cells, features), features, flags], -1
            )
            tokens = self.transformer(self.embedding((tokens + codes).to(dtype)), mask)
            move, change = self.motion_head(tokens).tensor_split([2], -1)
            cells = cells + move
            features = features + F.gelu(self.feature_update(self.feature_norm(change)))
            visibility = self.visibility_head(features.to(dtype)).float()
            estimates.append(Estimate(cells * STRIDE, F.pad(visibility, (0, 1), value=torch.inf)))
        return estimates


def _with_points(estimate: Estimate, chosen: Tensor, theirs: Estimate) -> Estimate:
    """A copy in which the `chosen` (N,) points have their own estimate."""
    pairs = zip(estimate, theirs, strict=True)
    return Estimate(*(whole.masked_scatter(chosen[:, None, None], part) for whole, part in pairs))


def _offset_code(cells: Tensor) -> Tensor:
    """(B, N, S, 2) -> (B, N, S, 130): the offset from the window's first frame, with sinusoids."""
    offset = cells - cells[:, :, :1]
    angles = offset[..., None] * (torch.arange(_FREQUENCIES, device=cells.device) * _FREQUENCY_STEP)
    return torch.cat([offset, torch.stack([angles.sin(), angles.cos()], -1).flatten(-3)], -1)


def _correlations(levels: list[Tensor], cells: Tensor, features: Tensor) -> list[Tensor]:
    templates = features[..., None, :] * features.shape[-1] ** -0.5
    return [
        correlate_patches(maps, cells.flip(-1) / 2**level, templates, RADIUS).flatten(3)
        for level, maps in enumerate(levels)
    ]
