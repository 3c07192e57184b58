"""Sampling small patches of an image around many points at once.

Images are (H, W, 4) uint8, from `images.padded_colour`. A pose is an affine map (N, 2, 3) from offsets in a
patch to pixels of the image: its last column is the position.
"""

import cv2
import numpy as np


class Grid:
    """A square of P offsets around a centre."""

    def __init__(self, side: int, step: float) -> None:
        y, x = (np.indices((side, side)).reshape(2, -1) - side // 2) * step
        self.side, self.step = side, step
        self.offsets = np.array([x, y, np.ones_like(x)], np.float32)  # (3, P)
        self.squared_distance = (x * x + y * y).astype(np.float32)

    def sample(self, image: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """(N, P, 4) uint8, for N below 32,767. The image's edge is repeated outwards."""
        x, y = (poses @ self.offsets).swapaxes(0, 1)
        return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def colours(self, image: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """(N, 3, P) float32."""
        return self.sample(image, poses).mT[:, :3].astype(np.float32, order="C")

    def support(self, colours: np.ndarray, radius: float, colour_range: float) -> np.ndarray:
        """Weights (N, P, 1) that favour samples near the centre in place and colour: those on its surface."""
        difference = np.abs(colours - colours[..., self.side**2 // 2, None]).mean(axis=1)
        return np.exp(-self.squared_distance / (2 * radius**2) - difference / colour_range)[..., None]


def poses_at(xy: np.ndarray) -> np.ndarray:
    """Upright, unscaled poses at positions (N, 2)."""
    poses = np.empty((len(xy), 2, 3), np.float32)
    poses[..., :2], poses[..., 2] = ((1, 0), (0, 1)), xy
    return poses


def power(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean square (N,) of values (N, 3, P)."""
    return (np.square(values) @ weights).sum(axis=(1, 2)) / 3
