"""The one reader of footage: video files, folders of numbered images and TIFF stacks."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import av
import numpy as np

from pseudotrack import storage
from pseudotrack.errors import BadVideo
from pseudotrack.media.container import Container
from pseudotrack.media.display import Display
from pseudotrack.tracks import Size


class Video:
    """An open video. Times are seconds from its first frame. One iterator may be in use at a time."""

    def __init__(self, reader: Container) -> None:
        self._reader = reader
        self._display = Display(reader.first, reader.pixel_aspect)
        self.size: Size = self._display.size
        self.fps: float = reader.fps

    @property
    def duration(self) -> float:
        return self._reader.duration

    def frames(self, size: Size | None = None, start: float = 0.0) -> Iterator[tuple[float, np.ndarray]]:
        """(seconds, (H, W, 3) uint8 RGB) for each frame from `start` on, resized edge to edge to `size`."""
        for seconds, frame, _ in self._reader.decode(start):
            yield seconds, self._display.rgb(frame, size)


@contextmanager
def open_video(url: storage.Url) -> Iterator[Video]:
    """Raises `BadVideo`, whose message is the reason, and `StorageError` if the store fails."""
    try:
        file = storage.open_ranged(url)
    except FileNotFoundError:
        raise BadVideo("not found") from None
    with file, av.open(file) as container:
        yield Video(Container(container))


def read_video(url: storage.Url, size: Size | None = None) -> np.ndarray:
    """Every frame as a player would show it: (T, H, W, 3) uint8 RGB, upright, with square pixels."""
    with open_video(url) as video:
        return np.stack([frame for _, frame in video.frames(size)])
