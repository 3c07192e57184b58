"""Between the caller's pixels and the network's."""

from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from pseudotrack.networks.layers import blockwise
from pseudotrack.tracks import Size, rescale


@dataclass(frozen=True)
class Framing:
    source: Size
    working: Size
    resize: str  # `align_corners` puts corner pixel on corner pixel. Otherwise edge meets edge

    def frames(self, frames: Tensor) -> Tensor:
        """(T, H, W, 3) uint8 -> (1, T, *working, 3), from 0 to 255."""
        if self.source == self.working:
            return frames[None]
        return blockwise(self._resize, frames, item_size=frames[0].numel())[None]

    def to_network(self, queries: np.ndarray) -> np.ndarray:
        return np.column_stack([queries[:, 0], self._convert(queries[:, 1:], self.source, self.working)])

    def to_caller(self, xy: np.ndarray) -> np.ndarray:
        return self._convert(xy, self.working, self.source)

    def _resize(self, frames: Tensor) -> Tensor:
        images = frames.permute(0, 3, 1, 2)
        # The official wrappers do not round to bytes, and only the CPU has a kernel for them.
        if self.resize != "antialias" or not frames.is_cpu:
            images = images.float()
        resized = F.interpolate(
            images,
            self.working,
            mode="bilinear",
            align_corners=self.resize == "align_corners",
            antialias=self.resize == "antialias",
        )
        return resized.permute(0, 2, 3, 1)

    def _convert(self, xy: np.ndarray, source: Size, target: Size) -> np.ndarray:
        if self.resize != "align_corners":
            return rescale(xy, source, target)
        span_from, span_to = (np.maximum(np.array(size[::-1]) - 1, 1) for size in (source, target))
        return (xy * (span_to / span_from)).astype(np.float32)
