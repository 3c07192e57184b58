"""TIFF files. FFmpeg reads only their first page, so OpenCV decodes them."""

import re
import struct
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import BinaryIO

import av
import cv2
import numpy as np

from pseudotrack.errors import BadVideo
from pseudotrack.media.display import MAX_PIXELS, check_size
from pseudotrack.tracks import Size

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WIDTH, _HEIGHT = 256, 257  # tags
_INTEGERS = {3: "H", 4: "I", 16: "Q"}  # field types


def page_sizes(file: BinaryIO) -> Iterator[Size]:
    """The size of each page, from the chain of directories alone. It ends where the file is cut or broken."""
    file.seek(0)
    head = file.read(4)
    if head not in SIGNATURES:
        return
    order, big = "<" if head.startswith(b"II") else ">", b"+" in head
    count, pointer, entry = ("Q", "Q", "HHQ8s") if big else ("H", "I", "HHI4s")

    def read(layout: str) -> tuple:
        return struct.unpack(order + layout, file.read(struct.calcsize(order + layout)))

    seen = {0}
    file.seek(8 if big else 4)
    try:
        while (offset := read(pointer)[0]) not in seen:
            seen.add(offset)
            file.seek(offset)
            fields = {
                tag: (kind, value) for tag, kind, _, value in (read(entry) for _ in range(read(count)[0]))
            }
            height, width = (
                struct.unpack_from(order + _INTEGERS[kind], value)[0]
                for kind, value in (fields[_HEIGHT], fields[_WIDTH])
            )
            yield height, width
    except (struct.error, KeyError, OverflowError, ValueError):
        return


def is_stack(file: BinaryIO) -> bool:
    """A second page of another size is only a thumbnail."""
    sizes = list(islice(page_sizes(file), 2))
    return len(sizes) == 2 and sizes[0] == sizes[1]


def stack_pages(file: BinaryIO, path: str) -> tuple[Callable[[int], av.VideoFrame], int]:
    """A reader of pages by number, and how many there are. `path` is the same file on this machine."""
    file.seek(0)
    if re.search(rb"ImageJ=(?=[^\0]*\nframes=)[^\0]*\n(channels|slices)=", file.read(4096)):
        raise BadVideo("unsupported: a hyperstack; save one channel of one slice as a plain stack")
    sizes = _checked_sizes(file)
    # Each call walks the file from its first page, so pages are fetched many at a time.
    batch = max(1, min(64, MAX_PIXELS // 4 // max(1, *(height * width for height, width in sizes))))

    @lru_cache(maxsize=1)
    def pages(start: int) -> tuple[np.ndarray, ...]:
        return _decode(cv2.imreadmulti, path, start=start, count=batch)

    return lambda number: _frame(pages(number - number % batch), number % batch), len(sizes)


def first_page(file: BinaryIO) -> av.VideoFrame:
    _checked_sizes(file)
    file.seek(0)
    return _frame(_decode(cv2.imdecodemulti, np.frombuffer(file.read(), np.uint8), range=(0, 1)), 0)


def _checked_sizes(file: BinaryIO) -> list[Size]:
    sizes = list(page_sizes(file))
    if not sizes:
        raise BadVideo("cut off: the TIFF file holds no whole page")
    for size in set(sizes):
        check_size(*size)
    return sizes


def _decode(read: Callable, source: object, **which: object) -> tuple[np.ndarray, ...]:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # it warns of every private tag
    try:
        return read(source, flags=cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR, **which)[1]
    except cv2.error:
        return ()


def _frame(pages: tuple[np.ndarray, ...], number: int) -> av.VideoFrame:
    if number >= len(pages):
        raise BadVideo("damaged: a TIFF page cannot be decoded")
    page = pages[number]
    if page.dtype in (np.uint8, np.uint16):
        grey, colour = ("gray", "bgr24") if page.dtype == np.uint8 else ("gray16le", "bgr48le")
        return av.VideoFrame.from_ndarray(page, grey if page.ndim == 2 else colour)
    if page.ndim == 3:
        raise BadVideo(f"unsupported: a colour TIFF of {page.dtype}; save it with 8 or 16 bits")
    return av.VideoFrame.from_ndarray(np.nan_to_num(page.astype(np.float32), posinf=0, neginf=0), "grayf32le")
