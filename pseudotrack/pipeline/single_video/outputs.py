"""The files of `pseudotrack track`: queries that come in, and tracks that go out."""

import io
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.tables import read_table
from pseudotrack.tracks import Tracks

_FORMATS = (".npz", ".csv", ".mp4", ".ply")


def checked_output(out: storage.Url, inputs: list[storage.Url | None]) -> str:
    """The suffix of an output that has a known format, and is none of the inputs under any name."""
    shown = storage.redact(out)
    suffix = Path(shown).suffix.lower()
    if suffix not in _FORMATS:
        raise UsageError(f"--out must end in one of {', '.join(_FORMATS)}, which {shown} does not.")
    found = storage.info(out)
    if found and found["type"] == "directory":
        raise UsageError(f"{shown} is a folder. Give --out the name of a file.")
    if found and any(_same_file(each, out) for each in inputs if each):
        raise UsageError(f"{shown} is an input, and would be overwritten. Give --out another name.")
    return suffix


def read_queries(url: storage.Url, frame: int) -> np.ndarray:
    """Queries (N, 3) from a table or a NumPy file. Where it gives only x and y, they are in `frame`."""
    if storage.redact(url).lower().endswith((".npy", ".npz")):
        points = _read_array(url)
    else:
        table = read_table(url, ("x", "y"), optional={"t": ("frame",)})
        points = np.column_stack([table.numbers(name) for name in ("t", "x", "y") if name in table])
    if points.ndim != 2 or points.shape[1] not in (2, 3) or not len(points):
        raise UsageError(f"{storage.redact(url)} must hold one or more rows of t, x, y or of x, y.")
    return np.pad(points, ((0, 0), (3 - points.shape[1], 0)), constant_values=frame).astype(np.float32)


def write_npz(path: Path, tracks: Tracks, queries: np.ndarray, timestamps: np.ndarray) -> None:
    arrays = {field.name: getattr(tracks, field.name) for field in fields(tracks)}
    present = {name: array for name, array in arrays.items() if array is not None}
    with path.open("wb") as file:
        np.savez(file, queries=queries, timestamps=timestamps, **present)


def write_csv(path: Path, tracks: Tracks, timestamps: np.ndarray) -> None:
    """One row for each track and frame at which the tracker has an answer."""
    columns = {"track": "%d", "frame": "%d", "x": "%.3f", "y": "%.3f", "visible": "%d"}
    columns |= {"visibility": "%.3f", "confidence": "%.3f", "seconds": "%.4f"}
    if tracks.xyz is not None:
        columns |= {"world_x": "%.7g", "world_y": "%.7g", "world_z": "%.7g"}
    line = ",".join(columns.values()) + "\n"
    with path.open("w") as file:
        file.write(",".join(columns) + "\n")
        for number in range(tracks.xy.shape[1]):
            frames = np.flatnonzero(tracks.valid[:, number])
            one = tracks[frames, number]
            values = [frames, one.xy, one.visible, one.visibility, one.confidence, timestamps[frames]]
            rows = np.column_stack(values if one.xyz is None else [*values, one.xyz]).tolist()
            file.write("".join(line % (number, *row) for row in rows).replace("nan", ""))


def _same_file(source: storage.Url, existing: storage.Url) -> bool:
    if storage.is_local(source) and storage.is_local(existing):
        return bool(storage.info(source)) and Path(storage.absolute(source)).samefile(
            storage.absolute(existing)
        )
    return storage.filesystem(source)[1] == storage.filesystem(existing)[1]


def _read_array(url: storage.Url) -> np.ndarray:
    try:
        loaded = np.load(io.BytesIO(storage.read_bytes(url)))
        return np.asarray(loaded if isinstance(loaded, np.ndarray) else loaded["queries"], np.float32)
    except OSError as error:
        raise UsageError(f"Cannot read {storage.redact(url)}: {error.strerror or 'no such file'}.") from None
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise UsageError(
            f"{storage.redact(url)} must be an .npy file of numbers, or an .npz with the array `queries`."
        ) from None
