"""A run of a video's frames, read as if it were all of the video."""

from collections.abc import Iterator
from typing import Protocol

import av
import numpy as np

from pseudotrack.errors import BadVideo
from pseudotrack.media.decoding import TOLERANCE, Decoded


class Reader(Protocol):
    """Frames with their times, in seconds from the first."""

    fps: float
    duration: float
    first: av.VideoFrame

    def decode(self, start: float) -> Iterator[Decoded]:
        """Every frame from `start` on."""

    def frame_times(self) -> np.ndarray: ...

    def times_from_number(self, number: int) -> Iterator[float]:
        """The times of this frame and of those after it, found with as little reading as may be."""

    def times_from(self, start: float) -> Iterator[float]:
        """The same, from the first frame at or after this time."""

    def numbered_times(self, start: float) -> tuple[int, Iterator[float]]:
        """The number of some frame that is no later than this time, and the times from it on."""

    def digest(self, start: float, end: float) -> str:
        """An MD5 of what the frames from one time to the other, both included, are made from."""


class ListedTimes:
    """For a reader that knows all its times at no cost."""

    _times: np.ndarray

    def frame_times(self) -> np.ndarray:
        return self._times

    def times_from_number(self, number: int) -> Iterator[float]:
        return iter(self._times[number:])

    def times_from(self, start: float) -> Iterator[float]:
        return self.times_from_number(int(np.searchsorted(self._times, start - TOLERANCE)))

    def numbered_times(self, start: float) -> tuple[int, Iterator[float]]:
        first = max(0, int(np.searchsorted(self._times, start)) - 1)
        return first, self.times_from_number(first)


class Excerpt(ListedTimes):
    def __init__(self, whole: Reader, times: np.ndarray) -> None:
        """`times` are those of the excerpt's frames in `whole`."""
        self._whole, self.origin, self._times = whole, float(times[0]), times - times[0]
        self.fps, self.duration = whole.fps, float(self._times[-1]) + 1 / whole.fps
        first = next((frame for _, frame in self.decode(0) if frame), None)
        if first is None:
            raise BadVideo(f"damaged: the frames from {self.origin:.2f} s on cannot be decoded")
        self.first: av.VideoFrame = first

    def digest(self, start: float, end: float) -> str:
        return self._whole.digest(self.origin + start, self.origin + end)

    def decode(self, start: float) -> Iterator[Decoded]:
        due = next(self.times_from(start), None)
        if due is None:
            return
        end = self._times[-1]
        for place, (seconds, frame) in enumerate(self._whole.decode(self.origin + due)):
            seconds -= self.origin
            if not place and frame and seconds > due + TOLERANCE:  # damage that began earlier
                yield Decoded(due, None)
            if seconds <= end + TOLERANCE:
                yield Decoded(seconds, frame)
            if seconds >= end - TOLERANCE:
                return
