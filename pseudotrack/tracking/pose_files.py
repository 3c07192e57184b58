"""Tracks as DeepLabCut's CSV and as a SLEAP file. A name `animal/part` is split into the two."""

import csv
from pathlib import Path

import numpy as np

from pseudotrack import storage
from pseudotrack.evaluation.tools import from_pose_extra
from pseudotrack.tables import as_cell
from pseudotrack.tracks import Size, Tracks

_NO_ANIMAL = "single"  # DeepLabCut's name for points that belong to none


def write_deeplabcut(path: Path, tracks: Tracks, names: list[str], start: int) -> None:
    """A row for each frame, numbered from `start`. Readers expect every part of every animal."""
    animals, parts, places = _skeleton(names)
    columns = [
        ("pseudotrack", animal, part, coord)
        for animal in animals
        for part in parts
        for coord in ("x", "y", "likelihood")
    ]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        for level, title in enumerate(("scorer", "individuals", "bodyparts", "coords")):
            if title != "individuals" or animals != [_NO_ANIMAL]:
                writer.writerow([title, *(as_cell(column[level]) for column in columns)])
        for t in range(len(tracks.xy)):
            cells = ",".join(f"{value:.3f}" for value in _poses(tracks[t], places).ravel().tolist())
            file.write(f"{start + t},{cells.replace('nan', '')}\n")


def write_sleap(
    path: Path, tracks: Tracks, names: list[str], start: int, video: storage.Url, size: Size, frames: int
) -> None:
    """Predicted instances, one for each animal and frame. `frames` is the length of the whole video."""
    sleap_io = from_pose_extra("sleap_io", "Writing SLEAP's files")
    animals, parts, places = _skeleton(names)
    skeleton, identities = sleap_io.Skeleton(parts), [sleap_io.Track(animal) for animal in animals]
    place = storage.redact(storage.absolute(video))
    metadata = {
        "filename": place,
        "shape": (frames, *size, 3),
        "grayscale": False,
        "bgr": True,
        "dataset": "",
        "input_format": "",
    }
    source = sleap_io.Video(place, backend_metadata=metadata, open_backend=False)
    labelled = []
    for t in range(len(tracks.xy)):
        poses = _poses(tracks[t], places)
        poses[~np.append(tracks.visible[t], False)[places], :2] = np.nan
        instances = [
            sleap_io.PredictedInstance.from_numpy(
                pose[:, :2], skeleton, np.nan_to_num(pose[:, 2]), float(np.nanmean(pose[:, 2])), identity
            )
            for pose, identity in zip(poses, identities, strict=True)
            if np.isfinite(pose[:, 0]).any()
        ]
        labelled += [sleap_io.LabeledFrame(source, start + t, instances)] if instances else []
    labels = sleap_io.Labels(labelled, videos=[source], skeletons=[skeleton], tracks=identities)
    sleap_io.save_slp(labels, str(path), verbose=False)


def _skeleton(names: list[str]) -> tuple[list[str], list[str], np.ndarray]:
    """The animals, the parts, and for each pair of them its place in `names`, or -1."""
    split = (name.rpartition("/") for name in names)
    places = {(animal or _NO_ANIMAL, part): place for place, (animal, _, part) in enumerate(split)}
    animals, parts = (list(dict.fromkeys(pair[side] for pair in places)) for side in (0, 1))
    return (
        animals,
        parts,
        np.array([[places.get((animal, part), -1) for part in parts] for animal in animals]),
    )


def _poses(frame: Tracks, places: np.ndarray) -> np.ndarray:
    """(animals, parts, 3) as x, y and likelihood, which is under a half wherever the point is hidden."""
    likelihood = np.minimum(frame.visibility * frame.confidence, np.where(frame.visible, 1, 0.49))
    values = np.where(frame.valid[:, None], np.column_stack([frame.xy, likelihood]), np.nan)
    return np.vstack([values, np.full(3, np.nan)])[places]
