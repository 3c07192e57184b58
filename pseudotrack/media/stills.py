"""Laboratory footage: a folder of numbered images, or the pages of a TIFF stack."""

import hashlib
import io
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import BinaryIO, cast

import av
import numpy as np

from pseudotrack import storage
from pseudotrack.errors import BadVideo
from pseudotrack.media import tiff
from pseudotrack.media.decoding import TOLERANCE, Decoded, clean_frames
from pseudotrack.media.excerpt import ListedTimes
from pseudotrack.media.guarded_file import GuardedFile
from pseudotrack.media.names import sequences
from pseudotrack.media.opening import open_stream


class Stills(ListedTimes):
    """Numbered pictures shown at a fixed rate. `load` raises `BadVideo` for one that cannot be read."""

    pixel_aspect = None

    def __init__(self, load: Callable[[int], av.VideoFrame], count: int, fps: float) -> None:
        self._load, self._count = load, count
        self.fps, self.duration, self._times = fps, count / fps, np.arange(count) / fps
        self.first = next((frame for _, frame in self.decode(0) if frame), None) or load(0)

    def digest(self, start: float, end: float) -> str:
        hashed = hashlib.md5(usedforsecurity=False)
        for _, frame in takewhile(lambda each: each.seconds <= end + TOLERANCE, self.decode(start)):
            hashed.update(frame.to_ndarray(format="rgb48le").tobytes() if frame else b"")
        return hashed.hexdigest()

    def decode(self, start: float) -> Iterator[Decoded]:
        for number in range(max(0, math.ceil(start * self.fps - 1e-3)), self._count):
            try:
                frame = self._load(number)
            except BadVideo:
                frame = None
            yield Decoded(number / self.fps, frame)


def open_stack(file: BinaryIO, fps: float, channel: int) -> Stills:
    stack = tiff.Stack(file, channel)
    if stack.is_volume:
        raise BadVideo("not a video: Z slices at one time point; if they are frames, save them as frames")
    return Stills(stack.frame, len(stack), fps)


def open_images(folder: str, pattern: str | None, fps: float, channel: int) -> Stills:
    """The folder's sequence with this pattern, or its only one."""
    found = sequences(storage.listing(folder))
    if pattern is None and len(found) > 1:
        raise BadVideo(f"several sequences: add one of {', '.join(sorted(found)[:5])} to the folder's path")
    names = found.get(pattern or next(iter(found), ""))
    if not names:
        raise BadVideo("not found" if pattern else "not a video: a folder without numbered images")
    return Stills(lambda number: _read_image(storage.join(folder, names[number]), channel), len(names), fps)


def _read_image(url: str, channel: int) -> av.VideoFrame:
    try:
        data = storage.read_bytes(url)
    except OSError:
        raise BadVideo("not found: an image is missing, or access to it is denied") from None
    if data.startswith(tiff.SIGNATURES):
        stack = tiff.Stack(io.BytesIO(data), channel)
        if len(stack) > 1:
            raise BadVideo("several videos: the folder holds TIFF stacks, so name one of them")
        return stack.frame(0)
    stream = open_stream(GuardedFile(io.BytesIO(data)))
    with cast(av.container.InputContainer, stream.container) as image, suppress(av.FFmpegError):
        if frame := next(clean_frames(stream.codec_context, [next(image.demux(stream))]), None):
            return frame
    raise BadVideo("damaged: an image cannot be decoded")
