"""A video at its working size, and dense flow between its frames. Each is made when first needed."""

from functools import lru_cache

import cv2
import numpy as np

from pseudotrack.teachers.images import padded_colour, resized, size_within
from pseudotrack.tracks import Size, rescale

# Flow only proposes places, which are then aligned at the full size, so it can be coarse.
_NEAR_PIXELS, _FAR_PIXELS = 192 * 256, 16_000
_KEPT_FRAMES = 32
_KEPT_FLOWS = 384  # about 80 MB: the sweep back through a clip of 64 frames computes nothing twice


class FlowClip:
    def __init__(self, frames: np.ndarray, size: Size) -> None:
        self.size = size
        # These close over each other and not over `self`, so their memory goes as soon as the clip does.
        self.image = image = lru_cache(_KEPT_FRAMES)(lambda t: padded_colour(frames[t], size))
        self.smooth = lru_cache(4)(lambda t: cv2.GaussianBlur(image(t), (3, 3), 0))
        grey = lru_cache(2 * _KEPT_FRAMES)(lambda t, pixels: _small_grey(image(t), pixels))
        solvers = {pixels: _solver() for pixels in (_NEAR_PIXELS, _FAR_PIXELS)}

        @lru_cache(_KEPT_FLOWS)
        def flow(source: int, target: int) -> np.ndarray:
            pixels = _NEAR_PIXELS if abs(target - source) == 1 else _FAR_PIXELS
            images = grey(source, pixels), grey(target, pixels)
            return solvers[pixels].calc(*images, None)  # type: ignore[call-overload]

        self._flow = flow

    def carry(self, xy: np.ndarray, source: int, target: int) -> np.ndarray:
        """Where the flow takes positions (N, 2) of one frame in another."""
        flow = self._flow(source, target)
        small = rescale(xy, self.size, flow.shape[:2])[:, None]
        moves = cv2.remap(flow, small, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return rescale(small + moves, flow.shape[:2], self.size)[:, 0]


def _small_grey(image: np.ndarray, pixels: int) -> np.ndarray:
    return resized(cv2.cvtColor(image, cv2.COLOR_RGBA2GRAY), size_within(image.shape[:2], pixels))


def _solver() -> cv2.DISOpticalFlow:
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    solver.setFinestScale(0)
    solver.setGradientDescentIterations(8)
    solver.setVariationalRefinementIterations(2)
    return solver
