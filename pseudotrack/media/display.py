"""From a decoded frame to what a player shows: upright RGB with square pixels and ordinary colours."""

from collections.abc import Iterable
from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from pseudotrack.errors import BadVideo
from pseudotrack.media import tones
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
    """Shows every frame of one video at the size and orientation of its first.

    `samples` are frames from all over the video. They are read only for sensor data, to choose one black
    and one white for all frames, since levels for each would flicker.
    """

    def __init__(
        self, first: av.VideoFrame, pixel_aspect: Fraction | None, samples: Iterable[av.VideoFrame]
    ) -> None:
        self._transpose, self._flip_x, self._flip_y = _orientation(first)
        self._scaler = VideoReformatter()
        height, width = first.height, max(1, round(first.width * (pixel_aspect or 1)))
        check_size(height, width)
        self.size: Size = (width, height) if self._transpose else (height, width)
        self._levels = None
        if tones.is_sensor_data(first):
            self._levels = tones.used_range(
                self._sensor_values(frame) for frame in samples if tones.is_sensor_data(frame)
            )

    def rgb(self, frame: av.VideoFrame, size: Size | None = None) -> np.ndarray:
        """(H, W, 3) uint8, resized edge to edge if `size` is given."""
        height, width = (size or self.size)[:: -1 if self._transpose else 1]
        if self._levels and tones.is_sensor_data(frame):
            method = cv2.INTER_AREA if height < frame.height else cv2.INTER_LINEAR
            image = cv2.resize(self._sensor_values(frame), (width, height), interpolation=method)
            image = tones.stretch(image, *self._levels)
        elif tones.is_hdr(frame):
            signal = self._convert(frame, "rgb48le", height, width)
            image = tones.tone_map(signal, frame.color_trc, frame.color_primaries)
        else:
            image = self._convert(frame, "rgb24", height, width)
        if self._transpose:
            image = cv2.transpose(image)
        if self._flip_x or self._flip_y:
            image = cv2.flip(image, -1 if self._flip_x and self._flip_y else int(self._flip_x))
        return np.ascontiguousarray(image)

    def _convert(self, frame: av.VideoFrame, layout: str, height: int, width: int) -> np.ndarray:
        """FFmpeg applies the matrix and the range that the frame is marked with."""
        method = Interpolation.AREA if height < frame.height else Interpolation.BICUBIC
        try:
            return self._scaler.reformat(
                frame, width, height, layout, interpolation=method, threads=1
            ).to_ndarray()
        except av.FFmpegError:
            raise BadVideo(f"unsupported: FFmpeg cannot convert its colours ({frame.format.name})") from None

    def _sensor_values(self, frame: av.VideoFrame) -> np.ndarray:
        if frame.format.name == "grayf32le":  # FFmpeg would clip these to 0..1
            return frame.to_ndarray()
        return self._convert(
            frame, "rgb48le" if frame.format.is_rgb else "gray16le", frame.height, frame.width
        )


def _orientation(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Whether to transpose, and then to flip x and y. The matrix maps (x, y) to (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
