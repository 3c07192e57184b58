"""From a decoded frame to what a player shows: upright RGB with square pixels and ordinary colours."""

from collections.abc import Iterable
from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import ColorTrc, Interpolation, VideoReformatter

from pseudotrack.errors import BadVideo
from pseudotrack.tracks import Size

MAX_PIXELS = 8192 * 8192
MAX_SIDE = 16384


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise BadVideo(
            f"too large: frames of {width} x {height} pass the limit of "
            f"{MAX_PIXELS // 10**6} megapixels or {MAX_SIDE} pixels a side"
        )


class Display:
    """Shows every frame of one video at the size and orientation of its first."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction | None = None) -> None:
        self._transpose, self._flip_x, self._flip_y = _orientation(first)
        self._scaler = VideoReformatter()
        self._levels: tuple[float, float] | None = None
        height, width = first.height, max(1, round(first.width * (pixel_aspect or 1)))
        check_size(height, width)
        self.size: Size = (width, height) if self._transpose else (height, width)

    def fit_levels(self, frames: Iterable[av.VideoFrame]) -> None:
        """Stretch the range that these frames use, if it is a small part of what their format holds.

        One window serves the whole video, since one for each frame would flicker.
        """
        # The median takes out hot and dead pixels.
        smooth = (cv2.medianBlur(self._deep(frame), 3) for frame in frames)
        ranges = np.array([(image.min(), image.max()) for image in smooth], float)
        low, high = ranges.min(), ranges.max()
        if 0 < high - low < 2**15:
            self._levels = low, high

    def rgb(self, frame: av.VideoFrame, size: Size | None = None) -> np.ndarray:
        """(H, W, 3) uint8, resized edge to edge if `size` is given."""
        height, width = (size or self.size)[:: -1 if self._transpose else 1]
        method = Interpolation.AREA if height < frame.height else Interpolation.BICUBIC
        scaling = {"width": width, "height": height, "interpolation": method, "threads": 1}
        if self._levels:
            low, high = self._levels
            stretched = np.clip(
                (self._deep(frame, **scaling) - np.float32(low)) * np.float32(255 / (high - low)), 0, 255
            )
            image = np.broadcast_to(np.atleast_3d(stretched.round().astype(np.uint8)), (height, width, 3))
        else:
            image = self._scaler.reformat(frame, format="rgb24", **scaling).to_ndarray()
        if self._transpose:
            image = cv2.transpose(image)
        if self._flip_x or self._flip_y:
            image = cv2.flip(image, -1 if self._flip_x and self._flip_y else int(self._flip_x))
        return np.ascontiguousarray(image)

    def _deep(self, frame: av.VideoFrame, **scaling: object) -> np.ndarray:
        layout = "rgb48le" if frame.format.is_rgb else "gray16le"
        return self._scaler.reformat(frame, format=layout, **scaling).to_ndarray()


def is_sensor_data(frame: av.VideoFrame) -> bool:
    """Deep grey or RGB, as scientific cameras write it, with no agreed black and white."""
    bits = frame.format.components[0].bits
    return not is_hdr(frame) and (
        bits > 8 if frame.format.name.startswith("gray") else bits == 16 and frame.format.is_rgb
    )


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def _orientation(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Whether to transpose, and then to flip x and y. The display matrix maps (x, y) to (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
