"""Image operations that the weight-free trackers share."""

import math

import cv2
import numpy as np

from pseudotrack.teachers.base import Resolution, working_size
from pseudotrack.tracks import Size

SMALLEST_SIDE = 32
_LONGEST_SIDE = 32_000  # OpenCV samples images through 16-bit coordinates
_DEFAULT_PIXELS = 384 * 512


def size_within(size: Size, pixels: float) -> Size:
    """`size`, shrunk if need be to about that many pixels of the same shape."""
    factor = min(1.0, math.sqrt(pixels / (size[0] * size[1])))
    height, width = (min(max(SMALLEST_SIDE, round(side * factor)), _LONGEST_SIDE) for side in size)
    return height, width


def tracking_size(resolution: Resolution | None, frames: np.ndarray) -> Size:
    """The size at which to run. By default the frames keep their shape, within the area of 384 x 512."""
    if resolution is None:
        return size_within(frames.shape[1:3], _DEFAULT_PIXELS)
    return working_size(resolution, frames, least=SMALLEST_SIDE)


def resized(image: np.ndarray, size: Size) -> np.ndarray:
    # Exact halving and a last bilinear step alias little, and cost a fraction of one area resize.
    while image.shape[0] >= 2 * size[0] and image.shape[1] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return image if image.shape[:2] == size else cv2.resize(image, size[::-1])


def grey(frame: np.ndarray, size: Size) -> np.ndarray:
    return resized(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), size)


def padded_colour(frame: np.ndarray, size: Size) -> np.ndarray:
    """(H, W, 4) uint8 at `size`. OpenCV samples four channels nearly twice as fast as three."""
    return cv2.cvtColor(resized(frame, size), cv2.COLOR_RGB2RGBA)
