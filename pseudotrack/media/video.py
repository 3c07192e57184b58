"""The one reader of footage: video files, folders of numbered images and TIFF stacks."""

import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property

import av
import numpy as np

from pseudotrack import storage
from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.media import tiff
from pseudotrack.media.container import Container
from pseudotrack.media.decoding import Decoded
from pseudotrack.media.display import Display
from pseudotrack.media.stills import Stills, open_images
from pseudotrack.progress import say
from pseudotrack.tracks import Size

MAX_BYTES = 16 << 30  # of frames that `read_video` holds at once
_LEVEL_SAMPLES = 8


class Video:
    """An open video. Times are seconds from its first frame. One iterator may be in use at a time."""

    def __init__(self, name: str, reader: Container | Stills) -> None:
        self._name, self._reader = name, reader
        self.fps: float = reader.fps
        self.duration: float = reader.duration
        self._display = Display(reader.first, reader.pixel_aspect, self._samples())
        self.size: Size = self._display.size  # upright, with square pixels
        self.stored_size: Size = reader.first.height, reader.first.width

    @cached_property
    def signature(self) -> str:
        """Eight hex digits from how the video begins and how long it is, and not from its name or date."""
        reader = self._reader
        if isinstance(reader, Container):  # its packets, since decoders round differently on other processors
            return f"{reader.checksum:08x}"
        return f"{zlib.crc32(self.rgb(reader.first).data, len(reader.frame_times())):08x}"

    def frames(self, size: Size | None = None, start: float = 0.0) -> Iterator[tuple[float, np.ndarray]]:
        """(seconds, (H, W, 3) uint8 RGB) for each frame from `start` on, resized edge to edge to `size`.

        A damaged end is left out with a warning. Damage before sound frames raises `BadVideo`, because
        leaving it out would give those frames wrong numbers.
        """
        lost = None
        for seconds, frame in self.decode(start):
            if frame is None:
                lost = seconds if lost is None else lost
            elif lost is None:
                yield seconds, self.rgb(frame, size)
            else:
                raise BadVideo(f"damaged: the frames from {lost:.2f} s to {seconds:.2f} s cannot be decoded")
        if lost is not None:
            say(f"{self._name} is cut off or damaged at {lost:.2f} s. Only the part before that is used.")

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
    url: storage.Url, offset: int = 0, length: int | None = None, image_fps: float = 25.0
) -> Iterator[Video]:
    """Open a file, `length` bytes of one from `offset`, an image folder, or its sequence `folder/left_*.png`.

    Raises `BadVideo`, whose message is the reason, or `StorageError` if the store fails.
    """
    with ExitStack() as cleanup:
        try:
            reader = _reader(storage.absolute(url), offset, length, image_fps, cleanup)
            video = Video(storage.redact(url), reader)
        except FileNotFoundError:
            raise BadVideo("not found") from None
        except PermissionError:
            raise BadVideo("access denied") from None
        except UsageError as error:  # such as a server that sends no ranges, which spoils only its own videos
            raise BadVideo(f"unreadable: {error}") from None
        yield video


def read_video(url: storage.Url, size: Size | None = None) -> np.ndarray:
    """Every frame as a player would show it: (T, H, W, 3) uint8 RGB, upright, with square pixels."""
    try:
        with open_video(url) as video:
            shape = (*(size or video.size), 3)
            needed = video.duration * video.fps * np.prod(shape, dtype=float)
            if needed > MAX_BYTES:
                raise BadVideo(
                    f"too long to hold in memory: {needed / 2**30:.0f} GiB, limit {MAX_BYTES >> 30}"
                )
            return np.fromiter((frame for _, frame in video.frames(size)), np.dtype((np.uint8, shape)))
    except BadVideo as error:
        raise BadVideo(f"{storage.redact(url)}: {error}") from None


def _reader(
    url: str, offset: int, length: int | None, image_fps: float, cleanup: ExitStack
) -> Container | Stills:
    whole_local_file = length is None and storage.is_local(url)
    if length is None:
        found = storage.info(url)
        folder, _, name = url.rpartition("/")
        if found is None and "*" in name:
            return open_images(folder, name, image_fps)
        if found is None:
            raise BadVideo("not found")
        if found["type"] == "directory":
            return open_images(url, None, image_fps)
        length = found["size"]
    file = cleanup.enter_context(storage.open_ranged(url, offset, length))
    if file.read(4) not in tiff.SIGNATURES:
        return cleanup.enter_context(closing(Container(file)))
    if not whole_local_file:  # OpenCV reads a stack only from a path
        copy = cleanup.enter_context(tempfile.NamedTemporaryFile(suffix=".tif"))  # noqa: SIM115
        file.seek(0)
        shutil.copyfileobj(file, copy, 1 << 24)
        copy.flush()
        file, url = cleanup.enter_context(storage.open_ranged(copy.name)), copy.name
    return Stills(*tiff.stack_pages(file, url), image_fps)
