"""The whole of AllTracker, which follows every pixel of one anchor frame through the later frames.

A cell is 8 x 8 pixels of the padded frame. The state (S, h, w, 4) of a window holds, for each cell of the
anchor, its displacement in cells and its visibility and confidence logits. It stays in float32.
"""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.alltracker import correlation
from pseudotrack.networks.alltracker.blocks import ConvNext, Pointwise, SpaceBlock, TimeBlock, convolve
from pseudotrack.networks.cotracker.codes import sinusoid_table
from pseudotrack.networks.layers import Compilable, blockwise
from pseudotrack.networks.residual import ResidualEncoder
from pseudotrack.networks.vit import imagenet_normalised
from pseudotrack.tracks import Size

SIZES = ("full", "tiny")
CELL = 8
MIN_SIDE = 65  # a smaller one would leave the coarsest level empty
WINDOW, STEP = 16, 8
_SIDE_MULTIPLE = 64
_WIDTH = 128

Maps = Callable[[list[int]], Tensor]  # the encoded frames (F, h, w, C) of these numbers


class AllTrackerNetwork(nn.Module):
    def __init__(self, size: str) -> None:
        super().__init__()
        tiny = size == "tiny"
        self.encoder = ResidualEncoder((64, 96, 128, 128), _WIDTH, CELL) if tiny else ConvNext(2 * _WIDTH)
        self.motion_encoder = _MotionEncoder()
        self.compressor = Pointwise(3 * _WIDTH + 2, _WIDTH)
        self.refine = nn.Sequential(*(block(_WIDTH) for block in 3 * [TimeBlock, SpaceBlock]))
        self.next_hidden = Pointwise(_WIDTH, _WIDTH)
        self.motion_head, self.logit_head = _head(2, kernel=3), _head(2, kernel=3)
        self.upsampling_head = _head(9 * CELL**2, kernel=1)

    def encode(self, images: Tensor) -> Tensor:
        """(F, 3, H, W) float32 in [0, 1] -> (F, h, w, C)."""
        (top, bottom), (left, right) = map(_padding, images.shape[2:])
        images = imagenet_normalised(images).to(self.compressor.weight.dtype)
        padded = F.pad(images, (left, right, top, bottom), mode="replicate")
        padded = padded.contiguous(memory_format=torch.channels_last)
        return blockwise(self.encoder, padded, item_size=8 * padded[0].numel())

    def forward(
        self, maps: Maps, run: list[int], cells: Tensor, iterations: int
    ) -> Iterator[tuple[list[int], Tensor]]:
        """Follow some cells (K,) of the run's first frame. Yields some frames at a time, and their answers.

        The answers (F, K, 64, 4) are for each pixel of those cells: dx, dy, visibility and confidence.
        """
        anchor = maps(run[:1])[0]
        codes = sinusoid_table(WINDOW, _WIDTH, anchor.device).to(anchor.dtype)
        if len(run) == 2:  # optical flow: a window of the second frame alone
            run, codes = run[1:], codes[1:2]
        context = anchor[..., -_WIDTH:] + codes[:, None, None]
        state = anchor.new_zeros(*context.shape[:3], 4, dtype=torch.float32)
        for start in range(0, max(1, len(run) - STEP), STEP):
            window = run[start : start + WINDOW]
            if start:
                state = torch.cat([state[STEP:], state[-1:].expand(WINDOW - STEP, -1, -1, -1)])
            state, hidden = self._window(anchor, maps(window), context, state, iterations)
            decided = STEP if start + WINDOW < len(run) else len(window)
            yield window[:decided], self._upsample(state[:decided], hidden[:decided], cells)

    def _window(
        self, anchor: Tensor, maps: Tensor, context: Tensor, state: Tensor, iterations: int
    ) -> tuple[Tensor, Tensor]:
        correlate = correlation.Correlation(anchor, maps, len(state))
        hidden, frame_size = anchor[..., :_WIDTH].expand_as(context), 4 * context[0].numel()
        for _ in range(iterations):
            parts = hidden, context, correlate(state[..., :2]), state
            hidden = self.next_hidden(self.refine(blockwise(self._compress, *parts, item_size=frame_size)))
            state = state + blockwise(self._step, hidden, item_size=frame_size)
        return state, hidden

    def _compress(self, hidden: Tensor, context: Tensor, likeness: Tensor, state: Tensor) -> Tensor:
        state = state.to(hidden.dtype)
        return self.compressor(hidden, context, self.motion_encoder(likeness, state[..., :2]), state)

    def _step(self, hidden: Tensor) -> Tensor:
        return torch.cat([convolve(head, hidden) for head in (self.motion_head, self.logit_head)], -1)

    def _upsample(self, state: Tensor, hidden: Tensor, cells: Tensor) -> Tensor:
        """Each pixel is a learnt convex blend of the 3 x 3 cells around its own."""
        first_weight, first_bias, second_weight, second_bias = self.upsampling_head.parameters()
        kernels = first_weight.permute(0, 2, 3, 1).flatten(1)

        def upsample(state: Tensor, hidden: Tensor) -> Tensor:
            middle = F.linear(_neighbours(hidden, cells).flatten(2), kernels, first_bias).relu_()
            logits = F.linear(middle, second_weight.flatten(1), second_bias)
            shares = (logits.float() / 4).unflatten(-1, (9, -1)).softmax(-2)
            motion, logits = (shares.mT @ (CELL * _neighbours(state, cells))).split(2, -1)
            return torch.cat([motion, logits.sigmoid()], -1)

        return blockwise(upsample, state, hidden, item_size=len(cells) * kernels.shape[1])


class _MotionEncoder(Compilable):
    def __init__(self) -> None:
        super().__init__()
        self.likeness_in = Pointwise(correlation.CHANNELS, 512)
        self.likeness_out = nn.Conv2d(512, 192, 3, padding=1)
        self.motion_in = nn.Conv2d(2, 256, 5, padding=2)
        self.motion_out = nn.Conv2d(256, 64, 3, padding=1)
        self.joint = nn.Conv2d(256, _WIDTH - 2, 3, padding=1)

    def forward(self, likeness: Tensor, motion: Tensor) -> Tensor:
        seen = convolve(self.likeness_out, self.likeness_in(likeness).relu_())
        moved = convolve(self.motion_out, convolve(self.motion_in, motion.contiguous()).relu_())
        return convolve(self.joint, torch.cat([seen, moved], -1).relu_()).relu_()


def locate(pixels: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """The cells (K,) in which whole pixels (..., 2) lie, and each pixel's place (...) among their K x 64."""
    (top, _), (left, right) = map(_padding, size)
    x, y = pixels[..., 0] + left, pixels[..., 1] + top
    cells, which = (y // CELL * ((left + size[1] + right) // CELL) + x // CELL).unique(return_inverse=True)
    return cells, (which * CELL + y % CELL) * CELL + x % CELL


def _padding(side: int) -> tuple[int, int]:
    added = -side % _SIDE_MULTIPLE
    return added // 2, added - added // 2


def _neighbours(maps: Tensor, cells: Tensor) -> Tensor:
    """(F, h, w, C) -> (F, K, 9, C): the 3 x 3 cells around each of `cells`, with zeros beyond the map."""
    width, steps = maps.shape[2], torch.arange(3, device=maps.device)
    corners = cells + 2 * (cells // width)
    places = corners[:, None] + (steps[:, None] * (width + 2) + steps).flatten()
    return F.pad(maps, (0, 0, 1, 1, 1, 1)).flatten(1, 2)[:, places]


def _head(outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(_WIDTH, 256, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(256, outputs, kernel, padding=kernel // 2),
    )
