"""A video's frames for a teacher actor, decoded a window at a time by its preparers."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import InitVar, dataclass
from itertools import islice

import numpy as np

from pseudotrack.configs.clips import ClipSettings
from pseudotrack.errors import BadVideo
from pseudotrack.media.video import Video
from pseudotrack.pipeline.source import Source
from pseudotrack.pipeline.task import Reader
from pseudotrack.tracks import Size

_MAX_KEPT_OPEN = 8
_lock = threading.Lock()
_kept_open: dict[Source, tuple[ExitStack, Video]] = {}  # oldest first


@contextmanager
def kept_open(source: Source, clips: ClipSettings) -> Iterator[Video]:
    """A preparer that is asked for the next window then decodes on from where it was."""
    with _lock:
        closing, video = _kept_open.pop(source, None) or (ExitStack(), None)
    with closing:
        video = video or closing.enter_context(source.open(clips))
        yield video
        with _lock:
            _kept_open[source] = closing.pop_all(), video
            while len(_kept_open) > _MAX_KEPT_OPEN:
                _kept_open.pop(next(iter(_kept_open)))[0].close()


def times_and_frames(video: Video, size: Size, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Its frames' times, and the frames if there are `most` at most: counting would decode many of them."""
    if video.duration * video.fps < most + 1:
        decoded = list(islice(video.frames(size), most + 1))
        if 0 < len(decoded) <= most:
            times, frames = zip(*decoded, strict=True)
            return np.array(times), np.stack(frames)
    return video.sound_times(), np.empty((0, *size, 3), np.uint8)


def decode(source: Source, clips: ClipSettings, times: np.ndarray, size: Size) -> np.ndarray:
    """The frames (T, H, W, 3) at these times, which follow each other."""
    frames, count = np.empty((len(times), *size, 3), np.uint8), 0
    with kept_open(source, clips) as video:
        for seconds, frame in islice(video.frames(size, start=times[0]), len(times)):
            if abs(seconds - times[count]) > 0.5 / video.fps:
                break
            frames[count], count = frame, count + 1
    if count < len(times):
        raise BadVideo(f"damaged: the frame at {times[count]:.2f} s cannot be decoded")
    return frames


@dataclass
class FetchedFrames:
    """Frames by number. It holds the last window, and fetches as many again while the tracker works."""

    read: Reader
    source: Source
    clips: ClipSettings
    times: np.ndarray
    size: Size
    first_frames: InitVar[np.ndarray]  # those that are decoded already

    def __post_init__(self, first_frames: np.ndarray) -> None:
        self._held = dict(enumerate(first_frames))
        self._ahead: tuple[range, Future] | None = None
        self._thread = ThreadPoolExecutor(1)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, numbers: np.ndarray) -> np.ndarray:
        wanted, ahead = numbers.tolist(), dict[int, np.ndarray]()
        if self._ahead and not self._held.keys() >= set(wanted):
            ahead, self._ahead = dict(zip(self._ahead[0], self._ahead[1].result(), strict=True)), None
        held = self._held | ahead
        missing = np.setdiff1d(numbers, list(held)).astype(int)
        for run in np.split(missing, np.flatnonzero(np.diff(missing) > 1) + 1) if len(missing) else ():
            held |= zip(run.tolist(), self._fetch(range(run[0], run[-1] + 1)), strict=True)
        frames = np.stack([held[number] for number in wanted])
        step = 1 if wanted[-1] >= wanted[0] else -1
        # What was fetched beyond this window is the start of the next.
        spare = {n: frame.copy() for n, frame in held.items() if 0 < (n - wanted[-1]) * step <= len(wanted)}
        self._held = spare | dict(zip(wanted, frames, strict=True))
        ends = (wanted[-1] + step * (len(spare) + 1), wanted[-1] + step * len(wanted))
        following = range(max(min(ends), 0), min(max(ends) + 1, len(self)))
        if following and len(spare) < len(wanted) and not self._ahead:
            self._ahead = following, self._thread.submit(self._fetch, following)
        return frames

    def peek(self, number: int) -> np.ndarray:
        """One frame, which leaves the window as it is."""
        return self._held[number] if number in self._held else self._fetch(range(number, number + 1))[0]

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _fetch(self, numbers: range) -> np.ndarray:
        return self.read(decode, self.source, self.clips, self.times[numbers.start : numbers.stop], self.size)
