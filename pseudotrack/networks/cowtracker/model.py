"""The whole of CoWTracker, split into the work that a frame needs once and the work on a clip."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pseudotrack.networks.cowtracker.backbone import PATCH, Aggregator, Encoder
from pseudotrack.networks.cowtracker.head import WarpingHead
from pseudotrack.networks.cowtracker.side import SideNetwork
from pseudotrack.networks.cowtracker.sizes import Sizes
from pseudotrack.networks.dpt import Dpt
from pseudotrack.networks.layers import blockwise
from pseudotrack.networks.vit import to_maps


@dataclass(frozen=True)
class EncodedFrames:
    """All that depends on a frame alone. Indexing with a list of frames picks and reorders them."""

    tokens: Tensor  # (T, H/14 * W/14, backbone width)
    detail: Tensor  # (T, side outputs, H/2, W/2)

    def __getitem__(self, frames: list[int]) -> "EncodedFrames":
        return EncodedFrames(self.tokens[frames], self.detail[frames])


class CowTrackerNetwork(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width, outputs = sizes.backbone_width, sizes.backbone_outputs
        self.encoder = Encoder(width, sizes.encoder_blocks)
        self.aggregator = Aggregator(width, sizes.tapped_pairs)
        self.tap_norm = nn.LayerNorm(2 * width)
        self.decoder = Dpt(2 * width, sizes.backbone_levels, outputs, outputs, rectified_skip=True)
        self.side = SideNetwork(sizes.side_outputs)
        self.merge = nn.Conv2d(outputs + sizes.side_outputs, sizes.state_width, 1)
        self.head = WarpingHead(sizes)

    def encode(self, images: Tensor) -> EncodedFrames:
        """From (T, 3, H, W) float32 in [0, 1], with H and W multiples of 112."""
        pixels = images[0, 0].numel()
        detail = blockwise(self.side, images.to(self.merge.weight.dtype), item_size=32 * pixels)
        return EncodedFrames(self.encoder(images), detail)

    def forward(self, frames: EncodedFrames, iterations: int, separate_reference: bool = False) -> Tensor:
        """Follow every pixel of the first frame: (T, 4, H, W) float32 as dx, dy, visibility, confidence.

        With `separate_reference`, as in a window of a long video, the first frame is listed twice and
        its leading copy gets no answer.
        """
        features = self._features(frames)
        field = self.head(features[:1], features[int(separate_reference) :], iterations)
        motion, logits = field.split(2, 1)
        return torch.cat([motion - motion[:1], logits.sigmoid()], 1)

    def _features(self, frames: EncodedFrames) -> Tensor:
        height, width = frames.detail.shape[2:]
        grid = (2 * height // PATCH, 2 * width // PATCH)

        def decode(detail: Tensor, *taps: Tensor) -> Tensor:
            maps = [to_maps(self.tap_norm(tap), grid) for tap in taps]
            return self.merge(torch.cat([self.decoder(maps, (height, width)), detail], 1))

        taps = self.aggregator(frames.tokens, grid)
        return blockwise(decode, frames.detail, *taps, item_size=2 * frames.detail[0].numel())
