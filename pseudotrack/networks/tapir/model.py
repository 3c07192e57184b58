"""The whole of TAPIR and BootsTAPIR.

Inside, positions are x, y as shares of the frame's width and height, from its outer corner. They mean the
same at every resolution, and stay in float32.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from pseudotrack.networks.base import StudentNetwork, StudentSpec
from pseudotrack.networks.checkpoints import load_strictly, official_name
from pseudotrack.networks.layers import blockwise, concatenated, resize_frames
from pseudotrack.networks.losses import LossSettings, cross_entropy, distance_huber
from pseudotrack.networks.patches import blend, correlate_patches, sample_patches
from pseudotrack.networks.prediction import Batch, Prediction
from pseudotrack.networks.tapir.backbone import Backbone
from pseudotrack.networks.tapir.checkpoint import NAMES, with_one_read_out, with_three_heads
from pseudotrack.networks.tapir.matching import Matcher
from pseudotrack.networks.tapir.mixer import Mixer
from pseudotrack.tracks import Size, VisibilityRule

_PATCH_RADIUS = 3
_POSITION_WEIGHT, _HUBER_DELTA, _RIGHT_WITHIN = 0.05, 4, 6
_RECOMPUTED_FRAMES = 8  # at a time


@dataclass(frozen=True)
class TapirConfig:
    extra_blocks: int = 0
    pooled_map: bool = False
    widths: tuple[int, int, int] = (64, 128, 256)  # of the stem, the fine map and the coarse map
    width: int = 512
    layers: int = 12
    softmax_factor: float = 20.0
    first_side: int | None = 256  # of the first pass. With None there is one pass, at the frames' size


def _with_smaller(full: TapirConfig) -> dict[str, TapirConfig]:
    small = replace(full, extra_blocks=min(full.extra_blocks, 1), first_side=None)
    return {
        "full": full,
        "reduced": replace(small, widths=(16, 32, 48), width=64, layers=2),
        "debug": replace(small, widths=(8, 8, 8), width=16, layers=1),
    }


class TapirNetwork(StudentNetwork):
    """A prediction holds the first estimate, then every iteration. Training takes one pass, at any size."""

    architecture = "tapir"
    sizes = _with_smaller(TapirConfig())
    spec = StudentSpec(
        min_side=16,  # one cell of the pooled map
        resize="bilinear",
        max_frames=250,  # the longest videos of TAP-Vid; each frame's maps take 3 MB
        rule=VisibilityRule(0.5, times_confidence=True),
        half_weights=True,
        pretraining_rate=1e-3,
        adam_parameters=("head", "matcher", "time_"),
        resolution=(256, 256),
        licence="Apache-2.0",
    )

    def __init__(self, config: TapirConfig) -> None:
        super().__init__(config)
        self.backbone = Backbone(config.widths, config.extra_blocks)
        self.matcher = Matcher(config.softmax_factor)
        self.levels = 2 + config.pooled_map
        features = sum(config.widths[1:])
        inputs = 4 + features + self.levels * (2 * _PATCH_RADIUS + 1) ** 2
        self.mixer = Mixer(inputs, features, config.width, config.layers)

    def forward(self, frames: Tensor, queries: Tensor, iterations: int) -> Prediction:
        return self.follow(self.encode(frames), queries, iterations)

    def encode(self, frames: Tensor) -> list[Tensor]:
        """An empty tensor of the frames' shape, then each pass's fine, coarse and perhaps pooled maps."""
        size, images = (frames.shape[2], frames.shape[3]), frames.flatten(0, 1)
        side = None if self.training else self.config.first_side
        count = _RECOMPUTED_FRAMES if self.checkpointing else len(images)
        levels = [frames.new_empty(*frames.shape[:4], 0)]
        for each in pass_sizes(size, side):
            blocks = [self.checkpointed(self._maps, some, each) for some in images.split(count)]
            maps = blocks[0] if len(blocks) == 1 else concatenated(blocks, len(images))
            levels += [level.unflatten(0, frames.shape[:2]) for level in maps]
        return levels

    def follow(self, levels: list[Tensor], queries: Tensor, iterations: int) -> Prediction:
        (height, width), times = levels[0].shape[2:4], queries[..., :1]
        x, y = (queries[..., 1:] + 0.5).split(1, -1)
        from_corner = torch.cat([times, x / width, y / height], -1)
        clips = zip(zip(*levels[1:], strict=True), from_corner, strict=True)
        stages = torch.stack([self._clip(list(maps), own, iterations) for maps, own in clips])
        x, y, occluded, far_off = stages.permute(4, 2, 0, 3, 1)
        return Prediction.of(torch.stack([x * width, y * height], -1) - 0.5, -occluded, -far_off)

    def loss(self, prediction: Prediction, batch: Batch, settings: LossSettings) -> dict[str, Tensor]:
        """Each term is a mean over all entries, even hidden ones, and a sum over the stages."""
        [stages] = prediction.windows
        error, visible = stages.xy - batch.xy, batch.visible.float()
        position = (distance_huber(error, _HUBER_DELTA) * visible * batch.weight).mean()
        right = error.detach().square().sum(-1) <= _RIGHT_WITHIN**2
        judged = batch.weight * batch.teaches_visibility[:, None, None]
        terms = {
            "position": settings.track_weight * _POSITION_WEIGHT * position,
            "visibility": cross_entropy(stages.visibility_logit, visible, judged),
            "confidence": cross_entropy(stages.confidence_logit, right.float(), judged * visible),
        }
        return {name: len(error) * term for name, term in terms.items()}

    def freeze_visibility(self) -> None:
        for part in (self.matcher.summarise, self.matcher.judge, self.mixer.visibility_head):
            part.requires_grad_(False)

    def initialise(self, fetch: Callable[[str], Path]) -> None:
        self.matcher.start_from_costs()

    def set_softmax_factor(self, factor: float) -> None:
        self.config, self.matcher.softmax_factor = replace(self.config, softmax_factor=factor), factor

    @classmethod
    def from_official(cls, tensors: Mapping[str, Tensor], size: str | None = None) -> Self:
        with torch.device("meta"):
            network = cls(cls.named_size(size))
        load_strictly(network, with_three_heads(tensors), NAMES)
        return network

    def to_official(self) -> dict[str, Tensor]:
        if replace(self.named_size(), softmax_factor=self.config.softmax_factor) != self.config:
            return super().to_official()
        return with_one_read_out(
            {official_name(name, NAMES): each for name, each in self.state_dict().items()}
        )

    def _maps(self, frames: Tensor, size: Size) -> list[Tensor]:
        fine, coarse = self.backbone(resize_frames(frames, size))
        if not self.config.pooled_map:
            return [fine, coarse]
        return [fine, coarse, F.avg_pool2d(coarse.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)]

    def _clip(self, levels: list[Tensor], queries: Tensor, iterations: int) -> Tensor:
        """(N, 1 + iterations, T, 4): x, y, and the logits of being occluded and of being far off."""
        estimate, passes = None, []
        for first in range(0, len(levels), self.levels):
            maps = levels[first : first + self.levels]
            fine, coarse = (_query_features(each, queries) for each in maps[:2])
            if estimate is None:
                estimate = self.checkpointed(self._first_estimate, maps[1], coarse, queries)
            refine, inputs = (
                partial(self._refine, maps, iterations),
                (torch.cat([fine, coarse], -1), estimate),
            )
            if torch.is_grad_enabled():  # where each block would cost a gradient as large as the maps
                passes.append(refine(*inputs))
            else:
                passes.append(
                    blockwise(refine, *inputs, item_size=len(maps[0]) * self.mixer.embed.in_features)
                )
            estimate = torch.cat([passes[-1][:, -1, :, :2], estimate[..., 2:]], -1)
        return torch.stack(passes).mean(0)

    def _first_estimate(self, coarse: Tensor, templates: Tensor, queries: Tensor) -> Tensor:
        with torch.autocast(coarse.device.type, enabled=False):
            match = partial(self.matcher, coarse.float())
            xy, logits = blockwise(match, templates, item_size=coarse[..., 0].numel()).split(2, -1)
        own = torch.arange(len(coarse), device=queries.device) == queries[:, :1]
        return torch.cat([torch.where(own[..., None], queries[:, None, 1:], xy), logits], -1)

    def _refine(self, maps: list[Tensor], iterations: int, templates: Tensor, estimate: Tensor) -> Tensor:
        state = torch.cat([estimate, templates[:, None].expand(-1, len(maps[0]), -1)], -1)
        # The mixer's steps of position are in pixels of this pass.
        scale = state.new_ones(state.shape[-1])
        scale[0].div_(4 * maps[0].shape[2])
        scale[1].div_(4 * maps[0].shape[1])
        stages = [estimate]
        for _ in range(iterations):
            state = state.addcmul(self.checkpointed(self._step, maps, state), scale)
            stages.append(state[..., :4].clone())  # a view would keep the features alive
        return torch.stack(stages, 1)

    def _step(self, maps: list[Tensor], state: Tensor) -> Tensor:
        return self.mixer(_mixer_input(maps, state))


class BootsTapirNetwork(TapirNetwork):
    architecture = "bootstapir"
    sizes = _with_smaller(TapirConfig(extra_blocks=5, pooled_map=True))


def pass_sizes(size: Size, first_side: int | None = 256) -> list[Size]:
    """From a square of `first_side` up to `size`, at most doubling each time, in multiples of 8."""
    sizes = [size]
    if first_side:
        steps = max(0, math.ceil(math.log2(max(size) / first_side)))
        powers = (step / max(steps, 1) for step in range(steps + 1))
        growth = [side / first_side for side in size]
        sizes = [
            (int(first_side * growth[0] ** each), int(first_side * growth[1] ** each)) for each in powers
        ]
    return [(height - height % 8, width - width % 8) for height, width in sizes]


def _in_cells(xy: Tensor, maps: Tensor) -> Tensor:
    """Positions in cells of the maps (T, h, w, C), with cell centres on whole numbers."""
    return torch.stack([xy[..., 0] * maps.shape[2], xy[..., 1] * maps.shape[1]], -1) - 0.5


def _query_features(maps: Tensor, queries: Tensor) -> Tensor:
    frame, cells = queries[None, :, 0].long(), _in_cells(queries[None, :, 1:], maps)
    return sample_patches(maps[None], frame, cells, radius=0)[0, :, 0, 0].float()


def _mixer_input(maps: list[Tensor], state: Tensor) -> Tensor:
    """The state (N, T, 4 + features) with its position withheld, then each map's correlations around it."""
    xy, _, fine, coarse = state[None].split([2, 2, maps[0].shape[-1], maps[1].shape[-1]], -1)
    parts = [F.pad(state[..., 2:], (2, 0)).to(maps[0].dtype)]
    for each, features in zip(maps, (fine, coarse, coarse), strict=False):
        parts.append(_correlations(each[None], _in_cells(xy, each), features[..., None, :])[0].flatten(2))
    return torch.cat(parts, -1)


def _correlations(maps: Tensor, cells: Tensor, templates: Tensor) -> Tensor:
    if not cells.requires_grad:
        return correlate_patches(maps, cells, templates, _PATCH_RADIUS, zero_padding=True)
    # TAPIR learns through the places that it samples, so the whole cells are blended under autograd.
    corner = cells.detach().floor()
    whole = correlate_patches(maps, corner, templates, _PATCH_RADIUS + 1, zero_padding=True)
    return blend(whole[..., 1:, 1:, :], (cells - corner).to(whole.dtype))
