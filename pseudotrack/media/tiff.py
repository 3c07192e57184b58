"""TIFF files, through tifffile: which pages are which time point, and what their numbers mean."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

import av
import cv2
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from pseudotrack.errors import BadVideo
from pseudotrack.media.display import check_size
from pseudotrack.media.guarded_file import GuardedFile

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MAX_UNNAMED_CHANNELS = 4
_MAX_IMAGEJ_CHANNELS = 7  # tifffile calls any stack that it writes for ImageJ channels, unless told otherwise
_MISSING = -1

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # else its remarks go to stderr


class Stack:
    """A file's time points, in one channel. Several Z slices are shown as their maximum projection."""

    def __init__(self, file: BinaryIO, channel: int = 0) -> None:
        self._file, self._channel = GuardedFile(file), channel
        self._file.seek(0)
        with self._reading("cut off: the TIFF file holds no whole page"):
            # Given an open file, tifffile opens none of the others that OME metadata may name.
            self._tiff = tifffile.TiffFile(cast(BinaryIO, self._file))
            first = self._tiff.pages.first
            check_size(first.imagelength, first.imagewidth)
            self._pages, grid = _layout(self._tiff)
        self.is_volume = len(grid) == 1 and grid.shape[1] > 1
        self._planes = grid[..., self._chosen(grid.shape[2])]  # (T, Z)

    def __len__(self) -> int:
        return len(self._planes)

    def frame(self, number: int) -> av.VideoFrame:
        with self._reading("damaged: a TIFF page cannot be decoded"):
            image = self._plane(self._planes[number, 0])
            for plane in self._planes[number, 1:]:
                image = np.maximum(image, self._plane(plane))
        if image.dtype in (np.uint8, np.uint16):
            grey, colour = ("gray", "rgb24") if image.dtype == np.uint8 else ("gray16le", "rgb48le")
            return av.VideoFrame.from_ndarray(
                np.ascontiguousarray(image), grey if image.ndim == 2 else colour
            )
        if image.ndim == 3:
            raise BadVideo(f"unsupported: a colour TIFF of {image.dtype}; save it with 8 or 16 bits")
        finite = np.nan_to_num(image.astype(np.float32, order="C"), posinf=0, neginf=0)
        return av.VideoFrame.from_ndarray(finite, "grayf32le")

    def _plane(self, index: int) -> np.ndarray:
        if index == _MISSING:
            raise BadVideo("damaged: a TIFF page is missing")
        page, later = self._pages[index]
        key = page.keyframe
        check_size(key.imagelength, key.imagewidth)
        if later:  # large ImageJ files have one page, and the other images follow its pixels
            start = page.dataoffsets[0] + later * key.nbytes
            stored = self._tiff.filehandle.read_array(self._tiff.byteorder + key.dtype.char, key.size, start)
        else:
            stored = page.asarray(maxworkers=1)
        planes, _, height, width, samples = key.shaped
        image = np.moveaxis(stored.reshape(planes, height, width, samples), 0, -1).reshape(height, width, -1)
        if key.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
            image = image[..., self._chosen(image.shape[2])]
        return _upright(_as_shown(image, key), key.tags.valueof("Orientation", 1))

    def _chosen(self, channels: int) -> int:
        if 1 < channels <= self._channel:
            raise BadVideo(f"no such channel: the file's are 0 to {channels - 1}, not {self._channel}")
        return self._channel if channels > 1 else 0

    @contextmanager
    def _reading(self, reason: str) -> Iterator[None]:
        with self._file.watched():
            try:
                yield
            except (BadVideo, MemoryError):
                raise
            except NotImplementedError as error:
                raise BadVideo(f"unsupported: {error}") from None
            except Exception:  # tifffile and each codec have their own errors
                raise BadVideo(reason) from None


def is_stack(file: BinaryIO) -> bool:
    """Whether the file is a video by itself, and not one image of a sequence."""
    try:
        return len(Stack(file)) > 1
    except BadVideo:
        return False


def _layout(tiff: tifffile.TiffFile) -> tuple[list[tuple[Any, int]], np.ndarray]:
    """Each plane as a page and how many images after that page's own it lies, and their indices (T, Z, C)."""
    if tiff.is_scanimage and (grid := _scanimage_grid(tiff)) is not None:
        return [(page, 0) for page in tiff.series[0]], grid
    first = tiff.pages.first
    pages: list[tuple[Any, int]]
    described = tiff.flags & {"shaped", "ome", "imagej", "mmstack", "ndtiff", "lsm", "stk", "fluoview", "sis"}
    if not described or tiff.series[0].kind == "generic":
        tiff.pages.useframes = False
        pages = [(page, 0) for page in tiff.pages if page.shape == first.shape]  # others are thumbnails
        _check_is_plain(tiff, len(pages))
        return pages, np.arange(len(pages)).reshape(-1, 1, 1)
    pages, grids = [], []
    for series in (each for each in tiff.series if each.keyframe.shape == first.shape):
        count = series.size // first.size
        own = (
            [(series[0], n) for n in range(count)] if series.is_truncated else [(page, 0) for page in series]
        )
        present = [page is not None for page, _ in own]
        grids.append(_arranged(np.where(present, len(pages) + np.arange(len(own)), _MISSING), series))
        pages += own
    # A program that appends frames may start a series with each. In other files they are stage positions.
    if len(grids) > 1 and len(grids[0]) > 1 and tiff.series[0].kind != "shaped":
        raise BadVideo(f"several videos: the file holds {len(grids)} series; save each as a file of its own")
    return pages, np.concatenate(grids)


def _arranged(planes: np.ndarray, series: tifffile.TiffPageSeries) -> np.ndarray:
    """A series' planes as (T, Z, C)."""
    sizes: list[int] = []
    axes, left = "", len(planes)
    for axis, size in zip(series.axes, series.shape, strict=True):
        if size > 1 and left > 1:  # the rest are a page's own
            axes, sizes, left = axes + axis, [*sizes, size], left // size
    if series.kind == "imagej" and "T" not in axes:  # ImageJ calls the images of any plain stack slices
        axes = axes.replace("C" if axes == "C" and sizes[0] > _MAX_IMAGEJ_CHANNELS else "Z", "T")
    if "T" not in axes:
        axes = re.sub("[QI]", "T", axes, count=1)
    if "Q" in axes and "C" not in axes and sizes[axes.index("Q")] <= _MAX_UNNAMED_CHANNELS:
        axes = axes.replace("Q", "C", 1)
    if set(axes) - set("TZC") or len(set(axes)) < len(axes):
        raise BadVideo(
            f"unsupported: a TIFF with the axes {series.axes}; save it with its axes named T, Z and C"
        )
    absent = [axis for axis in "TZC" if axis not in axes]
    grid = np.einsum(f"{axes}{''.join(absent)}->TZC", planes.reshape(*sizes, *[1] * len(absent)))
    # Other files of the same acquisition hold the rest, or it was stopped early.
    present = grid != _MISSING
    times = np.flatnonzero(present.any(axis=(1, 2)))
    return grid[times[0] : times[-1] + 1, present.any(axis=(0, 2))][..., present.any(axis=(0, 1))]


def _check_is_plain(tiff: tifffile.TiffFile, pages: int) -> None:
    """Pages that a description does not fit are read in a row only if they cannot be channels or slices."""
    stated = tiff.imagej_metadata or {}
    axes = sum(stated.get(name, 1) > 1 for name in ("channels", "slices", "frames"))
    if axes > 1 or (pages == 1 and stated.get("images", 1) > 1):
        raise BadVideo("cut off: the ImageJ stack is shorter than its description says")
    if pages > 1 and tiff.is_ome and len(re.findall(r'Size[CZ]="1"', tiff.ome_metadata or "")) < 2:
        raise BadVideo("unsupported: its OME description does not fit its pages, or is in another file")


def _scanimage_grid(tiff: tifffile.TiffFile) -> np.ndarray | None:
    """Channels vary fastest, then a slice's frames, slices and volumes. tifffile takes volumes for slices."""
    first, header = tiff.pages.first, (tiff.scanimage_metadata or {}).get("FrameData", {})
    text = "\n".join(
        [*(f"{key} = {value}" for key, value in header.items()), first.software, first.description]
    )

    def stated(*names: str) -> list[int]:
        found = (re.search(rf"\b{name} ?= ?(.*)", text) for name in names)
        return next((list(map(int, re.findall(r"\d+", line[1]))) for line in found if line), [])

    def count(*names: str) -> int:
        return max([1, *stated(*names)[:1]])

    channels = len(stated("channelsSave", "channelSave")) or count("numberOfChannelsSave")
    slices = count("actualNumSlices", "numSlices", "stackNumSlices", "numberOfZSlices")
    pages, repeats, volume = len(tiff.pages), 1, 1
    if slices > 1 and not re.search(r"hStackManager\.enable = false", text, re.IGNORECASE):
        repeats = math.ceil(count("framesPerSlice") / count("logAverageFactor"))
        # Frames that are taken while the objective returns follow each volume.
        volume = max(slices * repeats, count("numFramesPerVolumeWithFlyback", "numFramesPerVolume"))
    if channels * volume == 1:
        return None
    grid = np.arange(pages - pages % (volume * channels)).reshape(-1, volume, channels)
    if not len(grid):
        raise BadVideo("cut off: the ScanImage file holds no whole volume")
    return grid[:, : slices * repeats]


def _as_shown(image: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    """Grey (H, W) or a page's samples (H, W, S) as grey or RGB in which more is brighter."""
    meaning, white = page.photometric, 2 ** int(np.max(page.bitspersample)) - 1
    if meaning == PHOTOMETRIC.PALETTE and page.colormap is not None:
        colours = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
        return colours.astype(np.uint8).take(image[..., 0], axis=0, mode="clip")
    if white < 255:
        image, white = (image * (255 / white)).round().astype(np.uint8), 255
    if meaning == PHOTOMETRIC.MINISWHITE:
        return white - image if image.dtype.kind == "u" else -image.astype(np.float32)
    if meaning == PHOTOMETRIC.MINISBLACK:
        return image
    # A JPEG decoder gives RGB.
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY)
    if meaning == PHOTOMETRIC.RGB or (meaning == PHOTOMETRIC.YCBCR and is_jpeg):
        return image[..., :3]
    if meaning == PHOTOMETRIC.YCBCR:
        return cv2.cvtColor(image.take([0, 2, 1], axis=2), cv2.COLOR_YCrCb2RGB)
    if meaning == PHOTOMETRIC.SEPARATED and image.shape[2] >= 4:
        return ((white - image[..., :3]) * (1 - image[..., 3:4] / white)).round().astype(image.dtype)
    if meaning == PHOTOMETRIC.CIELAB and image.dtype == np.uint8:  # its a and b are signed
        return cv2.cvtColor(image[..., :3] ^ np.array([0, 128, 128], np.uint8), cv2.COLOR_Lab2RGB)
    raise BadVideo(f"unsupported: a TIFF whose colours are {getattr(meaning, 'name', meaning)}")


def _upright(image: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    return image[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
