"""Laboratory footage: a folder of numbered images, or the pages of a TIFF stack."""

import io
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import lru_cache
from typing import BinaryIO

import av
import cv2
import numpy as np

from pseudotrack import storage
from pseudotrack.errors import BadVideo
from pseudotrack.media.decoding import Decoded, clean_frames
from pseudotrack.media.display import MAX_PIXELS, check_size
from pseudotrack.media.names import sequences
from pseudotrack.media.opening import GuardedFile, open_stream

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Stills:
    """Numbered pictures shown at a fixed rate. `load` raises `BadVideo` for one that cannot be read."""

    pixel_aspect = None

    def __init__(self, load: Callable[[int], av.VideoFrame], count: int, fps: float) -> None:
        self._load, self._count = load, count
        self.fps, self.duration = fps, count / fps
        self.first = next((frame for _, frame in self.decode(0) if frame), None) or load(0)

    def frame_times(self) -> np.ndarray:
        return np.arange(self._count) / self.fps

    def decode(self, start: float) -> Iterator[Decoded]:
        for number in range(max(0, math.ceil(start * self.fps - 1e-3)), self._count):
            try:
                frame = self._load(number)
            except BadVideo:
                frame = None
            yield Decoded(number / self.fps, frame)


def open_images(folder: str, pattern: str | None, fps: float) -> Stills:
    """The folder's sequence with this pattern, or its only one."""
    found = sequences(storage.listing(folder))
    if pattern is None and len(found) > 1:
        raise BadVideo(f"several sequences: add one of {', '.join(sorted(found)[:5])} to the folder's path")
    names = found.get(pattern or next(iter(found), ""))
    if not names:
        raise BadVideo("not found" if pattern else "not a video: a folder without numbered images")
    return Stills(lambda number: _read_image(storage.join(folder, names[number])), len(names), fps)


def _read_image(url: str) -> av.VideoFrame:
    data = storage.read_bytes(url)
    if data.startswith(TIFF_SIGNATURES):
        _check_tiff_size(io.BytesIO(data))
        return _tiff_frame(_tiff_pages(cv2.imdecodemulti, np.frombuffer(data, np.uint8), range=(0, 1)), 0)
    file = GuardedFile(io.BytesIO(data))
    stream = open_stream(file)
    with stream.container:
        frame = next(clean_frames(file, stream), None)
    if frame is None:
        raise BadVideo("damaged: an image cannot be decoded")
    return frame


def open_stack(file: BinaryIO, path: str | None, fps: float, cleanup: ExitStack) -> Stills:
    """FFmpeg reads one page of a TIFF, so this is left to OpenCV, which needs a `path` on this machine."""
    _check_tiff_size(file)
    file.seek(0)
    if re.search(rb"ImageJ=(?=[^\0]*\nframes=)[^\0]*\n(channels|slices)=", file.read(4096)):
        raise BadVideo("unsupported: a hyperstack; save one channel and one slice as a plain stack")
    if path is None:
        copy = cleanup.enter_context(tempfile.NamedTemporaryFile(suffix=".tif"))  # noqa: SIM115
        file.seek(0)
        shutil.copyfileobj(file, copy, 1 << 24)
        copy.flush()
        path = copy.name
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # it warns of every private tag
    first = _tiff_frame(_tiff_pages(cv2.imreadmulti, path, start=0, count=1), 0)
    # Each call walks the file from its first page, so pages are fetched many at a time.
    batch = max(1, min(64, MAX_PIXELS // 4 // (first.width * first.height)))

    @lru_cache(maxsize=1)
    def pages(start: int) -> tuple[np.ndarray, ...]:
        return _tiff_pages(cv2.imreadmulti, path, start=start, count=batch)

    return Stills(lambda n: _tiff_frame(pages(n - n % batch), n % batch), cv2.imcount(path), fps)


def _check_tiff_size(file: BinaryIO) -> None:
    """OpenCV cannot tell a size without decoding. FFmpeg can, for the TIFF files that it knows."""
    try:
        open_stream(GuardedFile(io.BytesIO(file.read(1 << 20)))).container.close()
    except BadVideo as error:
        if str(error).startswith("too large"):
            raise


def _tiff_pages(read: Callable, source: object, **which: object) -> tuple[np.ndarray, ...]:
    try:
        return read(source, flags=cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR, **which)[1]
    except cv2.error:
        return ()


def _tiff_frame(pages: tuple[np.ndarray, ...], number: int) -> av.VideoFrame:
    if number >= len(pages):
        raise BadVideo("damaged: a TIFF page cannot be decoded")
    page = pages[number]
    check_size(*page.shape[:2])
    if page.dtype in (np.uint8, np.uint16):
        grey, colour = ("gray", "bgr24") if page.dtype == np.uint8 else ("gray16le", "bgr48le")
        return av.VideoFrame.from_ndarray(page, grey if page.ndim == 2 else colour)
    if page.ndim == 2:
        return av.VideoFrame.from_ndarray(
            np.nan_to_num(page.astype(np.float32), posinf=0, neginf=0), "grayf32le"
        )
    raise BadVideo(f"unsupported: a colour TIFF of {page.dtype}; save it with 8 or 16 bits")
