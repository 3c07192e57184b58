"""A video's frames by number, with only a window of them in memory."""

from collections.abc import Iterator

import numpy as np

from pseudotrack.errors import BadVideo
from pseudotrack.media.video import Video
from pseudotrack.progress import progress
from pseudotrack.tracks import Size


class NumberedFrames:
    """Reads the video once to number its frames, since headers cannot be trusted to, and keeps the first."""

    def __init__(self, video: Video, size: Size, keep: int) -> None:
        self._video, self.size = video, size
        self._held: dict[int, np.ndarray] = {}
        self._stream: Iterator[tuple[float, np.ndarray]] = iter(())
        timestamps = []
        with progress("Counting frames", round(video.duration * video.fps), "frames") as advance:
            for number, (seconds, frame) in enumerate(video.sound_frames()):
                timestamps.append(seconds)
                advance()
                if number < keep:
                    self._held[number] = video.rgb(frame, size)
        self.timestamps = np.array(timestamps)
        self._next = len(timestamps)

    def __len__(self) -> int:
        return len(self.timestamps)

    def __getitem__(self, numbers: np.ndarray) -> np.ndarray:
        """Frames (T, H, W, 3). They stay in memory until the next call, which reuses those that it can."""
        self._held = {number: self._held[number] for number in numbers if number in self._held}
        frames = np.empty((len(numbers), *self.size, 3), np.uint8)
        for row in np.argsort(numbers):
            frames[row] = self.one(numbers[row])
            self._held[numbers[row]] = frames[row]
        return frames

    def one(self, number: int) -> np.ndarray:
        return self._held[number] if number in self._held else self._decode(number)

    def _decode(self, number: int) -> np.ndarray:
        wanted = self.timestamps[number]
        if number != self._next:
            self._stream = self._video.frames(self.size, start=wanted)
            self._next = int(np.searchsorted(self.timestamps, wanted))  # frames may share a time
        for seconds, frame in self._stream:
            self._next += 1
            if self._next > number:
                if abs(seconds - wanted) < 1e-4:
                    return frame
                break
        raise BadVideo(f"frame {number} cannot be found again by its time")
