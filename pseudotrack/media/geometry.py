"""Reading a video's depth and cameras from an npz file or a folder, a few frames at a time."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO

import cv2
import numpy as np

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.geometry import Geometry, check_extent, checked_cameras, resize_depth, resize_intrinsics
from pseudotrack.tracks import Size

# Beside `walk.mp4`, its geometry is the file `walk.geometry.npz` or the folder `walk.geometry`.
GEOMETRY_SUFFIXES = (".geometry.npz", ".geometry")

_SMALL_ARRAYS = ("intrinsics", "extrinsics", "depth_scale")
_DEPTH_NAMES = ("depth", "depths")


@dataclass(frozen=True)
class _Contents:
    count: int
    depth_map: Callable[[int], np.ndarray]  # one frame, as it is stored
    arrays: dict[str, np.ndarray]  # those of `_SMALL_ARRAYS` that are there


class GeometryFile:
    """Checked cameras for a whole video, and depth that is loaded when asked for. Close it after use."""

    def __init__(self, url: storage.Url, depth_scale: float | None = None) -> None:
        self._url, self._open_files = url, ExitStack()
        with self._naming_the_file(), ExitStack() as open_files:
            described = storage.info(url)
            if described is None:
                raise UsageError("There is no such file or folder.")
            is_folder = described["type"] == "directory"
            self._contents = _open_folder(url) if is_folder else _open_npz(url, open_files)
            arrays = self._contents.arrays
            for name in ("intrinsics", "extrinsics"):
                if name not in arrays:
                    raise UsageError(f"It holds no {name}{'.npy' if is_folder else ''}.")
            self._cameras = checked_cameras(arrays["intrinsics"], arrays["extrinsics"], len(self))
            first = self._depth_map(0)
            self.size: Size = first.shape[0], first.shape[1]
            self._stated_scale = _checked_scale(arrays.get("depth_scale"))
            self._integer_scale = _checked_scale(depth_scale)
            self._scale_of(first)
            self._open_files = open_files.pop_all()

    def __len__(self) -> int:
        return self._contents.count

    def __enter__(self) -> "GeometryFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._open_files.close()

    def check_fits(self, video_frames: int, video_size: Size) -> None:
        with self._naming_the_file():
            check_extent(len(self), self.size, video_frames, video_size)

    def read(self, frames: Sequence[int] | np.ndarray, size: Size | None = None) -> Geometry:
        """The geometry of these frames of the video, resized edge to edge to `size`."""
        size = size or self.size
        depth = np.empty((len(frames), *size), np.float32)
        with self._naming_the_file():
            for row in np.argsort(frames):  # a compressed file is cheap to read only forwards
                stored = self._depth_map(int(frames[row]))
                if stored.shape != self.size:
                    raise UsageError(f"Depth map {frames[row]} is {stored.shape}, but the first {self.size}.")
                depth[row] = resize_depth(stored, size) * self._scale_of(stored)
            intrinsics, extrinsics = (matrices[np.asarray(frames)] for matrices in self._cameras)
            geometry = Geometry(depth, resize_intrinsics(intrinsics, self.size, size), extrinsics)
            geometry.check_cameras_explain_depth()
        return geometry

    def _scale_of(self, stored: np.ndarray) -> float:
        """Floating-point depth is in the cameras' unit unless its own files say otherwise."""
        scale = self._stated_scale or (1.0 if stored.dtype.kind == "f" else self._integer_scale)
        if scale is None:
            raise UsageError(
                "Its depth is in whole numbers, so state their scale: depth_scale in the files, the setting "
                "geometry.depth_scale, or track's --depth-scale. For depth in millimetres and cameras in "
                "metres that is 0.001."
            )
        return scale

    def _depth_map(self, frame: int) -> np.ndarray:
        stored = self._contents.depth_map(frame)
        if stored.ndim == 3 and 1 in stored.shape[::2]:
            stored = stored[0] if len(stored) == 1 else stored[..., 0]
        if stored.ndim != 2 or stored.dtype.kind not in "fiu" or stored.itemsize < 2:
            raise UsageError(
                f"Depth map {frame} must be (H, W) numbers of 16 bits or more, not {stored.shape} "
                f"{stored.dtype}. A picture of depth cannot be used."
            )
        return stored

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            reason = storage.redact(str(error)).rstrip(".")
            raise UsageError(f"Cannot use the geometry {storage.redact(self._url)}: {reason}.") from None


def _checked_scale(scale: np.ndarray | float | None) -> float | None:
    if scale is None:
        return None
    given = np.asarray(scale)
    if given.size != 1 or given.dtype.kind not in "fiu":
        raise UsageError("depth_scale must be one number.")
    value = float(given.item())
    if not 0 < value <= 1:
        raise UsageError(
            f"depth_scale multiplies the depth, and must be above 0 and at most 1, not {value:g}."
        )
    return value


def _open_folder(url: storage.Url) -> _Contents:
    """`intrinsics.npy`, `extrinsics.npy`, and a `.npy` or `.png` for each frame, there or in `depth/`."""
    names = storage.listing(url)
    small = {name: f"{name}.npy" for name in _SMALL_ARRAYS if f"{name}.npy" in names}
    folder = next((storage.join(url, name) for name in _DEPTH_NAMES if name in names), url)
    files = [
        name
        for name in (names if folder is url else storage.listing(folder))
        if name.lower().endswith((".npy", ".png")) and not name.startswith(".") and name not in small.values()
    ]
    if not files:
        raise UsageError("It holds no depth: one .npy or 16-bit .png for each frame, in it or in depth/.")
    files.sort(key=_in_numeric_order)
    arrays = {name: _read_array(storage.join(url, file)) for name, file in small.items()}
    return _Contents(len(files), lambda frame: _read_array(storage.join(folder, files[frame])), arrays)


def _in_numeric_order(name: str) -> list[str | float]:
    """`2.png` before `10.png`, and timestamps such as `7.25.png` before `7.5.png`."""
    return [float(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+(?:\.\d+)?)", name))]


def _read_array(url: str) -> np.ndarray:
    data = storage.read_bytes(url)
    if url.lower().endswith(".npy"):
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) if data else None
    if image is None:
        raise UsageError(f"{storage.redact(url)} is not a whole PNG file.")
    return image


def _open_npz(url: storage.Url, open_files: ExitStack) -> _Contents:
    file = open_files.enter_context(storage.open_ranged(url))
    archive = open_files.enter_context(zipfile.ZipFile(file))
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
    arrays = {
        name: np.lib.format.read_array(io.BytesIO(archive.read(members[name])), allow_pickle=False)
        for name in _SMALL_ARRAYS
        if name in members
    }
    member = next((members[name] for name in _DEPTH_NAMES if name in members), None)
    if member is None:
        raise UsageError(f"It holds no array called depth, only {', '.join(members) or 'nothing'}.")
    stream = open_files.enter_context(archive.open(member))
    # Opening left `file` at the member's first byte. zipfile would seek by reading all that lies between.
    return _Contents(*_frames_of(file if member.compress_type == zipfile.ZIP_STORED else stream), arrays)


def _frames_of(stream: IO[bytes]) -> tuple[int, Callable[[int], np.ndarray]]:
    """The length of the npy array that starts here, and a reader of single entries of its first axis."""
    major, _ = np.lib.format.read_magic(stream)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, by_columns, dtype = read_header(stream)
    if len(shape) < 3 or 0 in shape or dtype.hasobject:
        raise UsageError(f"depth must be (T, H, W) numbers, not {shape} {dtype}.")
    start, frame_bytes = stream.tell(), int(np.prod(shape[1:])) * dtype.itemsize
    if by_columns:  # its frames are interleaved, so one cannot be read alone
        whole = np.frombuffer(stream.read(shape[0] * frame_bytes), dtype).reshape(shape, order="F")
        return shape[0], whole.__getitem__

    def read_frame(frame: int) -> np.ndarray:
        stream.seek(start + frame * frame_bytes)
        return np.frombuffer(stream.read(frame_bytes), dtype).reshape(shape[1:])

    return shape[0], read_frame
