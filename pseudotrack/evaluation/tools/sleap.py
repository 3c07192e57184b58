"""SLEAP's .slp files, through sleap-io."""

import shutil
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pseudotrack import storage
from pseudotrack.evaluation.annotated import AnnotationFile
from pseudotrack.evaluation.marks import Marks
from pseudotrack.evaluation.tools import from_pose_extra
from pseudotrack.evaluation.tools.locating import find_video, stem
from pseudotrack.progress import say


def read_slp(file: AnnotationFile) -> list[Marks]:
    """For each video the instances that a person made or, if there are none, the predicted ones."""
    by_video = defaultdict(list)
    for frame in _load(file).labeled_frames:
        by_video[frame.video].append(frame)
    found = []
    for video, frames in by_video.items():
        by_hand = any(frame.user_instances for frame in frames)
        instances = {each.frame_idx: each.user_instances if by_hand else each.instances for each in frames}
        if marks := _marks(file, instances, by_hand):
            stored, corner = _origin(video, file)
            found.append((stored, replace(marks, xy=marks.xy + corner, video=find_video(stored, file.url))))
    # Recordings in different folders often share a name, and one file of that name cannot be both.
    names, places = Counter(stem(path) for path, _ in found), Counter(marks.video for _, marks in found)
    return [
        replace(
            marks,
            video_name=stem(path) if names[stem(path)] == 1 else f"{Path(path).parent.name}/{stem(path)}",
            video=marks.video if places[marks.video] == 1 else None,
        )
        for path, marks in found
    ]


def _load(file: AnnotationFile) -> Any:
    sleap_io = from_pose_extra("sleap_io", "Reading SLEAP's files")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(file.url if storage.is_local(file.url) else f"{scratch}/labels.slp")
        if not storage.is_local(file.url):
            with storage.open_ranged(file.url) as source, path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        try:
            return sleap_io.load_slp(path, open_videos=False)
        except Exception as error:  # h5py, json and sleap-io each have their own errors
            raise file.error(f"sleap-io cannot read it: {error}") from None


def _origin(video: Any, file: AnnotationFile) -> tuple[str, np.ndarray]:
    """The recording's path, and where in it the labelled pictures' top left corner lies."""
    corner = np.array(video.backend_metadata.get("crop", (0, 0))[:2])
    while video.source_video is not None:  # a package holds only the labelled frames
        video = video.source_video
    if not isinstance(video.filename, str):
        raise file.error("it labels single pictures, which cannot be matched to a video's frames")
    return video.filename.replace("\\", "/"), corner


def _marks(file: AnnotationFile, instances: dict[int, list[Any]], by_hand: bool) -> Marks | None:
    is_crowded = any(len(each) > 1 for each in instances.values())
    animals = {one.track.name for each in instances.values() for one in each if one.track}
    has_no_track = 0
    names: dict[str, int] = {}
    rows = {}
    for frame, each in instances.items():
        for place, one in enumerate(each, 1):
            if one.track or (not is_crowded and len(animals) <= 1):
                animal = one.track.name if one.track else next(iter(animals), "")
            else:
                has_no_track += 1
                if animals or not by_hand:
                    continue
                animal = f"frame {frame} animal {place}"
            for node, xy in zip(one.skeleton.node_names, one.numpy().tolist(), strict=True):
                # A network that misses a point does not say that it is hidden.
                if by_hand or np.isfinite(xy).all():
                    rows[frame, names.setdefault(f"{animal}/{node}" if animal else node, len(names))] = xy
    if has_no_track:
        fate = "each is a track of its own" if by_hand and not animals else "they are left out"
        say(f"{storage.redact(file.url)}: {has_no_track:,} animals are in no SLEAP track, so {fate}.")
    if not rows:
        return None
    (frame_numbers, tracks), positions = np.array(list(rows)).T, np.array(list(rows.values()))
    visible = np.isfinite(positions).all(axis=1)
    return Marks(
        file, list(names), frame_numbers, tracks, positions, visible, by="a person" if by_hand else "a model"
    )
