"""The whole of TAPIR and BootsTAPIR.

Positions here are x, y as shares of the frame's width and height, from its outer corner. They mean the same
at every resolution, and stay in float32.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.layers import blockwise, resize_frames
from pseudotrack.networks.patches import correlate_patches, sample_patches
from pseudotrack.networks.tapir.backbone import COARSE_WIDTH, FINE_WIDTH, Backbone
from pseudotrack.networks.tapir.matching import Matcher
from pseudotrack.networks.tapir.mixer import Mixer
from pseudotrack.tracks import Size

TRAINING_SIDE = 256
_PATCH_RADIUS = 3
_STATE_WIDTH = 4 + FINE_WIDTH + COARSE_WIDTH  # position, two logits, and the point's features


@dataclass(frozen=True)
class Variant:
    extra_blocks: int
    pooled_map: bool


TAPIR = Variant(extra_blocks=0, pooled_map=False)
BOOTSTAPIR = Variant(extra_blocks=5, pooled_map=True)


class TapirNetwork(nn.Module):
    def __init__(self, variant: Variant, softmax_factor: float) -> None:
        super().__init__()
        self.pooled_map = variant.pooled_map
        self.backbone = Backbone(variant.extra_blocks)
        self.matcher = Matcher(softmax_factor)
        correlations = (2 + variant.pooled_map) * (2 * _PATCH_RADIUS + 1) ** 2
        self.mixer = Mixer(_STATE_WIDTH + correlations, _STATE_WIDTH)

    def forward(self, frames: Tensor, queries: Tensor, size: Size, iterations: int) -> Tensor:
        """Track queries (N, 3) as t, x, y through frames (T, H, W, 3) uint8, refining up to `size`.

        Returns (N, T, 4): x, y, and the logits of being occluded and of being far off.
        """
        estimate, passes = None, []
        for pass_size in pass_sizes(size):
            maps = self._maps(frames, pass_size)
            templates = torch.cat([_query_features(each, queries) for each in maps[:2]], -1)
            if estimate is None:
                estimate = self._first_estimate(maps[1].float(), templates, queries)
            passes.append(self._refine(maps, templates, estimate, pass_size, iterations))
            estimate = torch.cat([passes[-1][..., :2], estimate[..., 2:]], -1)
        return torch.stack(passes).mean(0)

    def _maps(self, frames: Tensor, size: Size) -> list[Tensor]:
        """The fine, the coarse and perhaps the pooled coarse maps, (T, h, w, C) each."""
        fine, coarse = self.backbone(resize_frames(frames, size))
        if not self.pooled_map:
            return [fine, coarse]
        return [fine, coarse, F.avg_pool2d(coarse.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)]

    def _first_estimate(self, coarse: Tensor, templates: Tensor, queries: Tensor) -> Tensor:
        cells = coarse[..., 0].numel()
        estimate = blockwise(
            lambda some: self.matcher(coarse, some), templates[:, FINE_WIDTH:], item_size=cells
        )
        estimate[torch.arange(len(queries), device=queries.device), queries[:, 0].long(), :2] = queries[:, 1:]
        return estimate

    def _refine(
        self, maps: list[Tensor], templates: Tensor, estimate: Tensor, size: Size, iterations: int
    ) -> Tensor:
        count = estimate.shape[1]
        # The mixer's steps of position are in pixels of this pass.
        step_scale = F.pad(1 / estimate.new_tensor(size[::-1]), (0, _STATE_WIDTH - 2), value=1)

        def refine(some_templates: Tensor, some_estimates: Tensor) -> Tensor:
            state = torch.cat([some_estimates, some_templates[:, None].expand(-1, count, -1)], -1)
            for _ in range(iterations):
                state.addcmul_(self.mixer(_mixer_input(maps, state)), step_scale)
            return state[..., :4].clone()  # a view would keep the features alive

        return blockwise(refine, templates, estimate, item_size=count * self.mixer.embed.in_features)


def pass_sizes(size: Size) -> list[Size]:
    """From the training size up to `size`, at most doubling each time, in multiples of 8."""
    steps = math.ceil(math.log2(max(size) / TRAINING_SIDE))
    sizes = [(TRAINING_SIDE, TRAINING_SIDE)]
    for step in range(1, steps + 1):
        height, width = (int(TRAINING_SIDE * (side / TRAINING_SIDE) ** (step / steps)) for side in size)
        sizes.append((height - height % 8, width - width % 8))
    return sizes


def _in_cells(xy: Tensor, maps: Tensor) -> Tensor:
    """Positions in cells of the maps (T, h, w, C), with cell centres on whole numbers."""
    return torch.stack([xy[..., 0] * maps.shape[2], xy[..., 1] * maps.shape[1]], -1) - 0.5


def _query_features(maps: Tensor, queries: Tensor) -> Tensor:
    frame, cells = queries[None, :, 0].long(), _in_cells(queries[None, :, 1:], maps)
    return sample_patches(maps[None], frame, cells, radius=0)[0, :, 0, 0].float()


def _mixer_input(maps: list[Tensor], state: Tensor) -> Tensor:
    """The state (N, T, 388) with its position withheld, then each map's correlations around it."""
    xy, _, fine, coarse = state[None].split([2, 2, FINE_WIDTH, COARSE_WIDTH], -1)
    parts = [F.pad(state[..., 2:], (2, 0)).to(maps[0].dtype)]
    for each, features in zip(maps, (fine, coarse, coarse), strict=False):
        templates = features[..., None, :]
        patches = correlate_patches(
            each[None], _in_cells(xy, each), templates, _PATCH_RADIUS, zero_padding=True
        )
        parts.append(patches[0].flatten(2))
    return torch.cat(parts, -1)
