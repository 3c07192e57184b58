"""The files that `track` writes."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.media.drawing import overlay
from pseudotrack.media.video import Video
from pseudotrack.media.writing import write_video
from pseudotrack.progress import progress
from pseudotrack.tables import as_cell
from pseudotrack.tracks import Size, Tracks

_FORMATS = (".npz", ".csv", ".mp4", ".slp", ".ply")


def checked_output(out: storage.Url, inputs: list[storage.Url | None]) -> str:
    """The suffix of an output that has a known format, and is none of the inputs under any name."""
    shown = storage.redact(out)
    suffix = Path(shown).suffix.lower()
    if suffix not in _FORMATS:
        raise UsageError(
            f"--out must end in one of {', '.join(_FORMATS)}, which {shown} does not. "
            "For Parquet files of many videos give a folder's name, without a dot or with a / at its end."
        )
    found = storage.info(out)
    if found and found["type"] == "directory":
        raise UsageError(f"{shown} is a folder. Give --out the name of a file.")
    if found and any(_same_file(each, out) for each in inputs if each):
        raise UsageError(f"{shown} is an input, and would be overwritten. Give --out another name.")
    return suffix


def write_npz(path: Path, tracks: Tracks, queries: np.ndarray, timestamps: np.ndarray, **more: Any) -> None:
    arrays = {field.name: getattr(tracks, field.name) for field in fields(tracks)}
    present = {name: array for name, array in arrays.items() if array is not None}
    with path.open("wb") as file:
        np.savez(file, queries=queries, timestamps=timestamps, **present, **more)


def write_csv(path: Path, tracks: Tracks, names: list[str], start: int, timestamps: np.ndarray) -> None:
    """One row for each track and frame at which the tracker has an answer. Frames count from `start`."""
    columns = {"frame": "%d", "x": "%.3f", "y": "%.3f", "visible": "%d"}
    columns |= {"visibility": "%.3f", "confidence": "%.3f", "seconds": "%.4f"}
    if tracks.xyz is not None:
        columns |= {"world_x": "%.7g", "world_y": "%.7g", "world_z": "%.7g"}
    line = ",".join(columns.values()) + "\n"
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write(",".join(["track", *columns]) + "\n")
        for number, name in enumerate(map(as_cell, names)):
            cell = '"' + name.replace('"', '""') + '"' if set(name) & set(',"\r\n') else name
            frames = np.flatnonzero(tracks.valid[:, number])
            one = tracks[frames, number]
            values = [start + frames, one.xy, one.visible, one.visibility, one.confidence, timestamps[frames]]
            rows = np.column_stack(values if one.xyz is None else [*values, one.xyz]).tolist()
            file.write("".join(f"{cell},{(line % tuple(row)).replace('nan', '')}" for row in rows))


def write_overlay(
    path: Path, video: Video, tracks: Tracks, queries: np.ndarray, timestamps: np.ndarray, trail: int
) -> None:
    with progress("Drawing", len(tracks.xy), "frames") as advance:

        def frames() -> Iterator[np.ndarray]:
            for _, frame in video.frames():
                yield frame
                advance()

        write_video(path, overlay(frames(), tracks, queries, trail), video.fps, timestamps)


def describe(out: storage.Url, frames: int, size: Size, points: int) -> dict[str, Any]:
    """The command's result."""
    return {
        "out": storage.redact(out),
        "frames": frames,
        "height": size[0],
        "width": size[1],
        "points": points,
    }


def _same_file(source: storage.Url, existing: storage.Url) -> bool:
    if storage.is_local(source) and storage.is_local(existing):
        path = Path(storage.absolute(source))
        return path.exists() and path.samefile(storage.absolute(existing))
    return storage.filesystem(source)[1] == storage.filesystem(existing)[1]
