"""Ways to pick points on one frame of a clip. To add one, write a function and list it in `SAMPLERS`."""

from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np

_BACKGROUND_FRAMES = 7
_MIN_CHANGE = 12  # grey levels, above the noise of sensors and codecs
_FIXED_CAMERA_SHARE = 0.25  # of the picture that may change while the camera counts as fixed


class ClipView:
    """A clip in grey, with what samplers want to know about it."""

    def __init__(self, frames: np.ndarray) -> None:
        count, height, width, _ = frames.shape
        self.grey = cv2.cvtColor(frames.reshape(-1, width, 3), cv2.COLOR_RGB2GRAY).reshape(
            count, height, width
        )

    def change(self, t: int) -> np.ndarray:
        """(H, W) uint8: how far frame t is from the clip's background, or 0 where that may be noise."""
        difference = cv2.medianBlur(cv2.absdiff(self.grey[t], self._background), 3)
        return cv2.threshold(difference, _MIN_CHANGE, 0, cv2.THRESH_TOZERO)[1]

    def has_fixed_camera(self) -> bool:
        changed = max(cv2.countNonZero(self.change(t)) for t in (0, -1))
        return changed < _FIXED_CAMERA_SHARE * self._background.size

    @cached_property
    def _background(self) -> np.ndarray:
        """The median of a few frames, by a sorting network, which is many times faster than `np.median`."""
        layers = list(self.grey[np.linspace(0, len(self.grey) - 1, _BACKGROUND_FRAMES).round().astype(int)])
        for sweep in range(len(layers)):
            for i in range(sweep % 2, len(layers) - 1, 2):
                layers[i : i + 2] = np.minimum(*layers[i : i + 2]), np.maximum(*layers[i : i + 2])
        return layers[len(layers) // 2]


# From the clip, a frame number, the allowed pixels (H, W) and a count, to (N, 2) as x, y, best first.
# It may give more or fewer than are wanted. Repeats and points that are not allowed are removed afterwards.
Sampler = Callable[[ClipView, int, np.ndarray, int, np.random.Generator], np.ndarray]


def sift(clip: ClipView, t: int, allowed: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return sift_points(clip.grey[t])


def sift_points(grey: np.ndarray) -> np.ndarray:
    """(N, 2) x, y of an (H, W) uint8 image's SIFT points, strongest first, at most one to a pixel."""
    # Without precise upscaling, OpenCV reports every point a quarter of a pixel too far right and down.
    found = cv2.SIFT.create(enable_precise_upscale=True).detect(grey, None)
    xy = np.array(sorted((-point.response, *point.pt) for point in found)).reshape(-1, 3)[:, 1:]
    _, first = np.unique(xy.round() @ [1, grey.shape[1]], return_index=True)
    return xy[np.sort(first)]


def uniform(clip: ClipView, t: int, allowed: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    pixels = np.flatnonzero(allowed)
    y, x = np.divmod(rng.choice(pixels, min(count, len(pixels)), replace=False), allowed.shape[1])
    return np.stack([x, y], 1) + rng.uniform(-0.49, 0.49, (len(x), 2))


def moving(clip: ClipView, t: int, allowed: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Corners on and beside what differs from the background.

    They come in random order, and the square root evens out their contrast, so that a thin, faint limb gets
    points as well as the body.
    """
    region = cv2.dilate(clip.change(t), np.ones((3, 3), np.uint8)) * allowed
    corners = cv2.goodFeaturesToTrack(
        np.sqrt(clip.grey[t], dtype=np.float32), 4 * count, 0.003, 3, mask=region
    )
    return np.empty((0, 2)) if corners is None else rng.permutation(corners[:, 0])


SAMPLERS: dict[str, Sampler] = {"sift": sift, "uniform": uniform, "moving": moving}
