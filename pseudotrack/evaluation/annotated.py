"""A video with true tracks, in the project's coordinates whatever file it came from."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.media.video import NoFrames, Video, open_video
from pseudotrack.storage import redact

_MAX_HELD_BYTES = 2 << 30  # of one video's frames


@dataclass(frozen=True)
class Recording:
    """Frames that are too many to hold, and are decoded as they are tracked. Its `repr` identifies them."""

    url: str = field(repr=False)
    signature: str
    start: int  # the number of the first
    shape: tuple[int, ...]  # T, H, W, 3

    def __len__(self) -> int:
        return self.shape[0]


@dataclass(frozen=True)
class AnnotatedVideo:
    name: str
    frames: np.ndarray | Recording  # (T, H, W, 3) uint8 RGB
    xy: np.ndarray  # (T, N, 2) in pixels of `frames`; NaN where the position is not known
    visible: np.ndarray  # (T, N) bool
    labelled: np.ndarray | None = None  # (T, N) bool: the entries that count. By default all do.
    by: str | None = None  # `a person` or `a model`, if the file tells


@dataclass(frozen=True)
class AnnotationFile:
    """What a reader is given."""

    url: str
    name: str  # the file's name without its suffix
    videos: tuple[str, ...] = ()  # the videos of that name in the same folder
    first_frame: int = 0  # the number that a table of annotations gives to a video's first frame
    query_frame: int | None = None  # for a table read as queries: where points without a frame are

    @property
    def video(self) -> str:
        if len(self.videos) != 1:
            raise self.error(
                f"it needs one video beside it, such as {self.name}.mp4, and has {len(self.videos)}"
            )
        return self.videos[0]

    def error(self, cause: str) -> UsageError:
        return UsageError(f"Cannot use the annotations {redact(self.url)}: {redact(cause)}.")


@contextmanager
def opened(url: str) -> Iterator[Video]:
    """A fault of the video, whenever it shows, names it."""
    try:
        with open_video(url) as video:
            yield video
    except BadVideo as error:
        raise BadVideo(f"{redact(url)}: {error}") from None


def frames_to_score(video: Video, url: str, start: int = 0, end: int | None = None) -> np.ndarray | Recording:
    shape = (*video.size, 3)
    try:
        part = video.sliced(start, end)
    except NoFrames:
        return np.empty((0, *shape), np.uint8)
    count = len(part.frame_times())
    if count * math.prod(shape) > _MAX_HELD_BYTES:
        return Recording(url, video.signature, start, (count, *shape))
    return np.fromiter((image for _, image in part.frames()), np.dtype((np.uint8, shape)))
