"""3D tracks as a numbered series of PLY files, one for each frame."""

from collections.abc import Iterable
from itertools import count

import numpy as np

from pseudotrack import storage
from pseudotrack.progress import say
from pseudotrack.tracks import Tracks

_COLOUR = ("red", "green", "blue")
_PROPERTIES = {
    **dict.fromkeys("xyz", "float"),
    **dict.fromkeys((*_COLOUR, "visible", "dynamic"), "uchar"),
    "track": "int",
}
_NUMPY_TYPES = {"float": "<f4", "uchar": "u1", "int": "<i4"}
_VERTEX = np.dtype([(name, _NUMPY_TYPES[kind]) for name, kind in _PROPERTIES.items()])


def colours_at(frames: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """(N, 3) uint8 RGB under queries (N, 3) as t, x, y."""
    t, x, y = queries.round().clip(0, np.array(frames.shape)[[0, 2, 1]] - 1).astype(int).T
    return frames[t, y, x]


def write_point_clouds(url: storage.Url, pieces: Iterable[Tracks], colours: np.ndarray) -> None:
    """For `walk.ply`, write `walk_00000.ply` onward: the points that have a position in each frame.

    `pieces` are the same N tracks through successive runs of frames, and `colours` (N, 3) their uint8 RGB.
    """
    stem = storage.absolute(url).rpartition(".")[0]
    names = (f"{stem}_{number:05}.ply" for number in count())
    for piece in pieces:
        for t in range(len(piece.xy)):
            storage.write_bytes(next(names), _ply(piece[t], colours))
    if storage.info(beyond := next(names)):
        say(f"{beyond} and any after it are left from an earlier series, and are not part of this one.")


def _ply(frame: Tracks, colours: np.ndarray) -> bytes:
    xyz, dynamic = np.asarray(frame.xyz), np.asarray(frame.dynamic)
    known = np.flatnonzero(np.isfinite(xyz).all(-1))
    columns = [*xyz[known].T, *colours[known].T, frame.visible[known], dynamic[known], known]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(known)}"]
    header += [*(f"property {kind} {name}" for name, kind in _PROPERTIES.items()), "end_header\n"]
    return "\n".join(header).encode() + np.rec.fromarrays(columns, _VERTEX).tobytes()
