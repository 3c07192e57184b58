"""The one reader of footage: video files, folders of numbered images and TIFF stacks."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from itertools import islice, takewhile

import av
import numpy as np

from pseudotrack import storage
from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.media import tiff
from pseudotrack.media.container import Container
from pseudotrack.media.decoding import TOLERANCE, Decoded
from pseudotrack.media.display import Display
from pseudotrack.media.excerpt import Excerpt, Reader
from pseudotrack.media.stills import open_images, open_stack
from pseudotrack.progress import say
from pseudotrack.tracks import Size

MAX_BYTES = 16 << 30  # of frames that `read_video` holds at once
_LEVEL_SAMPLES = 8


class NoFrames(BadVideo):
    """A range of frames or times holds none."""


class Video:
    """An open video. Times are seconds from its first frame. One iterator may be in use at a time."""

    def __init__(self, name: str, reader: Reader, whole: "Video | None" = None) -> None:
        self._name, self._reader, self._whole = name, reader, whole
        self.fps: float = reader.fps
        self.duration: float = reader.duration
        aspect = reader.pixel_aspect if isinstance(reader, Container) else None
        self._display: Display = whole._display if whole else Display(reader.first, aspect, self._samples())
        self.size: Size = self._display.size  # upright, with square pixels
        self.stored_size: Size = reader.first.height, reader.first.width
        self.origin: float = 0  # the time of the first frame in the file, if this is a part of one
        if whole and isinstance(reader, Excerpt):
            self.origin = whole.origin + reader.origin

    @cached_property
    def signature(self) -> str:
        """Eight hex digits from how the video begins and how long it is, and not from its name or date."""
        reader = self._reader
        if self._whole:
            return self.digest[:8]
        if isinstance(reader, Container):  # its packets, since decoders round differently on other processors
            return f"{reader.checksum:08x}"
        return f"{zlib.crc32(self.rgb(reader.first).data, len(reader.frame_times())):08x}"

    @cached_property
    def digest(self) -> str:
        """An MD5 of all that its frames are decoded from. For a part of a file, only that part is read."""
        times = self.frame_times()
        content = f"{self._reader.digest(0, times[-1])} {len(times)}"
        return hashlib.md5(content.encode(), usedforsecurity=False).hexdigest()

    @cached_property
    def first_frame(self) -> int:
        """The number of the first frame in the file, if this is a part of one."""
        if self._whole is None:
            return 0
        return self._whole.first_frame + int(self._whole.frame_numbers([self.origin - self._whole.origin])[0])

    def frame_numbers(self, times: Sequence[float] | np.ndarray) -> np.ndarray:
        """The numbers of the frames at these times. Without an index, the packets before them are counted."""
        first, later = self._reader.numbered_times(min(times) + TOLERANCE)
        end = max(times) + 0.5 / self.fps
        known = np.fromiter(takewhile(lambda seconds: seconds <= end, later), float)
        return first + np.searchsorted((known[1:] + known[:-1]) / 2, times)

    def frame_range(self, start: int | None, stop: int | None) -> tuple[int, int | None]:
        """The bounds of a Python slice, counted from the first frame."""
        if min(start or 0, stop or 0) >= 0:
            return start or 0, stop
        return slice(start, stop).indices(sum(1 for _ in self._reader.times_from_number(0)))[:2]

    def sliced(self, start: int | None = None, stop: int | None = None) -> "Video":
        """These frames, chosen as by a Python slice, as a video whose times and numbers start at 0."""
        if not start and stop is None:
            return self
        first, end = self.frame_range(start, stop)
        times = islice(self._reader.times_from_number(first), None if end is None else max(0, end - first))
        return self._part(times, f"in {start or ''}:{'' if stop is None else stop}")

    def between(self, start: float, end: float | None = None, count: int | None = None) -> "Video":
        """The same for the frames from `start` seconds on: those before `end`, and `count` at most."""
        first, last = self._snapped(start), np.inf if end is None else self._snapped(end)
        times = takewhile(lambda seconds: seconds < last - TOLERANCE, self._reader.times_from(first))
        where = f"from {start:g} s on" if end is None else f"from {start:g} to {end:g} s"
        return self._part(islice(times, count), where)

    def _snapped(self, seconds: float) -> float:
        """Times in tables are rounded, so one within a quarter of a frame of a frame's time means that."""
        slack = 0.25 / self.fps
        near = takewhile(
            lambda time: time <= seconds + slack, self._reader.times_from(max(0, seconds - slack))
        )
        return min(near, key=lambda time: abs(time - seconds), default=seconds)

    def _part(self, times: Iterator[float], where: str) -> "Video":
        listed = np.fromiter(times, float)
        if not len(listed):
            length = f"{self.duration:.2f} s, or about {round(self.duration * self.fps):,} frames"
            raise NoFrames(f"empty: there is no frame {where}; the video lasts {length}")
        return Video(self._name, Excerpt(self._reader, listed), self)

    def frames(self, size: Size | None = None, start: float = 0.0) -> Iterator[tuple[float, np.ndarray]]:
        """(seconds, (H, W, 3) uint8 RGB) for each of the `sound_frames`, resized edge to edge to `size`."""
        return ((seconds, self.rgb(frame, size)) for seconds, frame in self.sound_frames(start))

    def sound_frames(self, start: float = 0.0) -> Iterator[tuple[float, av.VideoFrame]]:
        """Each frame from `start` on with its time, as the decoder gives it.

        A damaged end is left out with a warning. Damage before sound frames raises `BadVideo`, because
        leaving it out would give those frames wrong numbers.
        """
        lost = None
        for seconds, frame in self.decode(start):
            if frame is None:
                lost = seconds if lost is None else lost
            elif lost is None:
                yield seconds, frame
            else:
                span = f"from {self.origin + lost:.2f} s to {self.origin + seconds:.2f} s"
                raise BadVideo(f"damaged: the frames {span} cannot be decoded")
        if lost is not None:
            lost += self.origin
            say(f"{self._name} is cut off or damaged at {lost:.2f} s. Only the part before that is used.")

    def sound_times(self) -> np.ndarray:
        """The times of the `sound_frames`. They are decoded for that only if the packets cannot tell."""
        times = np.fromiter(self._reader.times_from_number(0), float)
        if len(times) and [bool(frame) for _, frame in self.decode(times[-1])] == [True]:
            return times
        return np.array([seconds for seconds, _ in self.sound_frames()])

    def frame_times(self) -> np.ndarray:
        """The time of every frame. This reads the whole file, though it decodes nothing."""
        return self._reader.frame_times()

    def decode(self, start: float = 0.0) -> Iterator[Decoded]:
        """For callers that need only some of the frames, or can work around damage. Pass them to `rgb`."""
        return self._reader.decode(start)

    def rgb(self, frame: av.VideoFrame, size: Size | None = None) -> np.ndarray:
        return self._display.rgb(frame, size)

    def _samples(self) -> Iterator[av.VideoFrame]:
        yield self._reader.first
        for start in np.linspace(0, self.duration - 1.5 / self.fps, _LEVEL_SAMPLES)[1:]:
            _, frame = next(self.decode(start), (0, None))
            if frame:
                yield frame


@contextmanager
def open_video(
    url: storage.Url, offset: int = 0, length: int | None = None, image_fps: float = 25.0, channel: int = 0
) -> Iterator[Video]:
    """Open a file, `length` bytes of one from `offset`, an image folder, or its sequence `folder/left_*.png`.

    `channel` picks one of a TIFF's.
    Raises `BadVideo`, whose message is the reason, or `StorageError` if the store fails.
    """
    with ExitStack() as cleanup:
        try:
            reader = _reader(storage.absolute(url), offset, length, image_fps, channel, cleanup)
            video = Video(storage.redact(url), reader)
        except FileNotFoundError:
            raise BadVideo("not found") from None
        except PermissionError:
            raise BadVideo("access denied") from None
        except UsageError as error:  # such as a server that sends no ranges, which spoils only its own videos
            raise BadVideo(f"unreadable: {error}") from None
        yield video


def read_video(
    url: storage.Url,
    size: Size | None = None,
    *,
    start: int | None = None,
    stop: int | None = None,
    channel: int = 0,
) -> np.ndarray:
    """Frames as a player would show them: (T, H, W, 3) uint8 RGB, upright, with square pixels.

    The result is that of `read_video(url)[start:stop]`, but only what those frames need is decoded.
    """
    try:
        with open_video(url, channel=channel) as whole:
            shape = (*(size or whole.size), 3)
            try:
                video = whole.sliced(start, stop)
            except NoFrames:
                return np.empty((0, *shape), np.uint8)
            needed = video.duration * video.fps * np.prod(shape, dtype=float)
            if needed > MAX_BYTES:
                raise BadVideo(
                    f"too long to hold in memory: {needed / 2**30:.0f} GiB, limit {MAX_BYTES >> 30}"
                )
            return np.fromiter((frame for _, frame in video.frames(size)), np.dtype((np.uint8, shape)))
    except BadVideo as error:
        raise BadVideo(f"{storage.redact(url)}: {error}") from None


def _reader(
    url: str, offset: int, length: int | None, image_fps: float, channel: int, cleanup: ExitStack
) -> Reader:
    if length is None:
        found = storage.info(url)
        folder, _, name = url.rpartition("/")
        if found is None and "*" in name:
            return open_images(folder, name, image_fps, channel)
        if found is None:
            raise BadVideo("not found")
        if found["type"] == "directory":
            return open_images(url, None, image_fps, channel)
        length = found["size"]
    file = cleanup.enter_context(storage.open_ranged(url, offset, length))
    if file.read(4) in tiff.SIGNATURES:
        return open_stack(file, image_fps, channel)
    return cleanup.enter_context(closing(Container(file)))
