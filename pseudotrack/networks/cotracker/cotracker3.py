"""CoTracker3 (Karaev et al., 2024): 4D correlation of patches, refined by a transformer over all tracks."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.base import compute_dtype
from pseudotrack.networks.checkpoints import official_name
from pseudotrack.networks.cotracker.codes import sinusoid_table, time_code
from pseudotrack.networks.cotracker.config import (
    LEVELS,
    PATCH,
    RADIUS,
    STRIDE,
    TRAINING_SIZE,
    VISIBLE_AND_SURE,
    WRAPPER,
    CoTrackerConfig,
    official_protocols,
    with_debug,
)
from pseudotrack.networks.cotracker.encoder import Encoder
from pseudotrack.networks.cotracker.official import COTRACKER3_NAMES, CoTrackerNetwork
from pseudotrack.networks.cotracker.sliding import SlidingNetwork
from pseudotrack.networks.cotracker.transformer import UpdateTransformer
from pseudotrack.networks.initial import head, xavier
from pseudotrack.networks.layers import (
    Compilable,
    Mlp,
    is_eager_on_cpu,
    linear,
    linear_of_parts,
    spare_columns,
)
from pseudotrack.networks.patches import correlate_patches, sample_patches
from pseudotrack.networks.prediction import Estimate, Prediction, Window, at_queries

_OCTAVES = 10
_MOTION = 4 * (1 + 2 * _OCTAVES)
_CPU_TOKENS, _GPU_TOKENS = 512, 1 << 16  # correlated at a time


class _Correlation(Mlp, Compilable):
    """The correlation MLP. Its last layer comes folded into the embedding's `weight` and `bias`."""

    def forward(  # type: ignore[override]
        self, levels: list[Tensor], patches: Tensor, xy: Tensor, logits: Tensor, weight: Tensor, bias: Tensor
    ) -> Tensor:
        """The transformer's input (B, N, T, D)."""
        state = torch.cat([logits, _motion_code(xy)], -1).to(weight.dtype)
        first: Tensor = self.expand.weight
        if spare := patches.shape[3] - PATCH:
            first = F.pad(first.to(weight.dtype).unflatten(1, (PATCH, PATCH)), (0, spare)).flatten(1)

        def tokens(patches: Tensor, xy: Tensor, state: Tensor) -> Tensor:
            hidden = []
            for level, (maps, templates) in enumerate(zip(levels, patches.unbind(2), strict=True)):
                volume = correlate_patches(maps, _cells(xy, level), templates, RADIUS)
                hidden.append(F.gelu(linear(volume.flatten(3), first, self.expand.bias)))
            return linear_of_parts([*hidden, state], weight).add_(bias)

        limit = _CPU_TOKENS if is_eager_on_cpu(xy) else _GPU_TOKENS
        # In training, each block would cost a gradient as large as the maps.
        if levels[0].requires_grad or xy[..., 0].numel() <= limit:
            return tokens(patches, xy, state)
        points = max(1, limit // xy[:, 0, :, 0].numel())
        return torch.cat(list(map(tokens, *(part.split(points, 1) for part in (patches, xy, state)))), 1)


class CoTracker3(CoTrackerNetwork):
    official_names = COTRACKER3_NAMES

    def __init__(self, config: CoTrackerConfig) -> None:
        super().__init__(config)
        self.encoder = Encoder(config, unit_length=True)
        self.correlation = _Correlation(PATCH**2, config.width, 2 * config.channels)
        self.embedding = xavier(nn.Linear(2 + LEVELS * 2 * config.channels + _MOTION, config.width))
        self.transformer = UpdateTransformer(config)
        self.motion_head = head(config.width, 2)
        self.visibility_head = head(config.width, 2)

    def to_official(self) -> dict[str, Tensor]:
        if self.config != self.named_size():
            return super().to_official()
        tensors = {official_name(name, self.official_names): each for name, each in self.state_dict().items()}
        return {"time_emb": sinusoid_table(self.config.window, self.embedding.in_features)[None]} | tensors

    def query_features(self, levels: list[Tensor], frame: Tensor, xy: Tensor) -> Tensor:
        """The patches (B, N, levels, 49, C) around pixels xy (B, N, 2) of the given frames (B, N).

        On a GPU, zeros fill the 49 up to 56.
        """
        patches = [
            sample_patches(maps, frame, _cells(xy, level), RADIUS) for level, maps in enumerate(levels)
        ]
        return F.pad(torch.stack(patches, 2).flatten(3, 4), (0, 0, 0, spare_columns(PATCH, xy)))

    def refine(
        self, levels: list[Tensor], patches: Tensor, estimate: Estimate, iterations: int
    ) -> list[Estimate]:
        folded = self._folded_embedding(estimate.xy.shape[2])
        estimates = []
        for _ in range(iterations):
            xy, logits = estimate.xy.detach(), estimate.logits
            tokens = self.checkpointed(self.correlation, levels, patches, xy, logits, *folded)
            tokens = self.transformer(tokens, run=self.checkpointed)
            estimate = Estimate(
                xy + STRIDE * self.motion_head(tokens).float(), logits + self.visibility_head(tokens)
            )
            estimates.append(estimate)
        return estimates

    def _folded_embedding(self, frames: int) -> tuple[Tensor, Tensor]:
        """The correlation MLP's last layer, the time code and the embedding are linear, so we merge them.

        Gives a weight for each level's hidden values, the logits and the motion, and a bias for each frame.
        """
        weight, last = self.embedding.weight, self.correlation.project
        for_logits, for_levels, for_motion = weight.tensor_split([2, -_MOTION], 1)
        for_hidden = for_levels.unflatten(1, (LEVELS, -1)) @ last.weight
        constant = time_code(self.config.window, weight.shape[1], frames, weight.device)
        constant = constant + F.pad(last.bias.repeat(LEVELS), (2, _MOTION))
        merged = torch.cat([for_hidden.flatten(1), for_logits, for_motion], 1)
        return merged.to(compute_dtype(self)), self.embedding(constant.to(weight.dtype))


class CoTracker3Offline(CoTracker3):
    """The whole clip is one window, and tracks run both ways from their queries."""

    architecture = "cotracker3_offline"
    spec = replace(WRAPPER, max_frames=256)
    protocols = official_protocols(spec, random_support=100)
    sizes = with_debug(CoTrackerConfig(window=60))
    official_windows = (60,)

    def follow(self, levels: list[Tensor], queries: Tensor, iterations: int) -> Prediction:
        patches = self.query_features(levels, queries[..., 0].long(), queries[..., 1:])
        estimate = at_queries(queries, levels[0].shape[1])
        return Prediction([Window.of(self.refine(levels, patches, estimate, iterations))])


class CoTracker3Online(CoTracker3, SlidingNetwork):
    architecture = "cotracker3_online"
    spec = replace(WRAPPER, causal=True, streams=True, rule=VISIBLE_AND_SURE, support_points=False)
    protocols = official_protocols(spec)
    sizes = with_debug(CoTrackerConfig(window=16))
    official_windows = (16,)

    def refine_window(
        self,
        levels: list[Tensor],
        features: Tensor,
        estimate: Estimate,
        query_frame: Tensor,
        start: int,
        iterations: int,
    ) -> list[Estimate]:
        return self.refine(levels, features, estimate, iterations)


def _cells(xy: Tensor, level: int) -> Tensor:
    """Pixels -> cells of a level, whose maps are transposed."""
    return xy.flip(-1) / (STRIDE << level)


def _motion_code(xy: Tensor) -> Tensor:
    """(B, N, T, 2) -> (B, N, T, 84): how far each position is from the next and the last, with sinusoids."""
    across, down = xy.diff(dim=2, prepend=xy[:, :, :1], append=xy[:, :, -1:]).unbind(-1)
    steps = torch.stack([across / TRAINING_SIZE[1], down / TRAINING_SIZE[0]], -1)
    motion = torch.cat([-steps[:, :, 1:], steps[:, :, :-1]], -1)
    angles = (motion[..., None, :] * 2 ** torch.arange(_OCTAVES, device=xy.device)[:, None]).flatten(-2)
    return torch.cat([motion, angles.sin(), angles.cos()], -1)
