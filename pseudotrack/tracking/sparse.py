"""Chosen points through one video of any length, in the video's own pixels."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.evaluation.marks import Marks
from pseudotrack.evaluation.tools import from_pose_extra
from pseudotrack.media.numbered import NumberedFrames
from pseudotrack.media.point_clouds import colours_at, write_point_clouds
from pseudotrack.progress import progress
from pseudotrack.teachers.follower import Follower, decoded_size, window_length
from pseudotrack.teachers.keyframes.propagation import frames_to_track, through_keyframes
from pseudotrack.teachers.keyframes.suggestions import frames_to_mark
from pseudotrack.teachers.lifting import lift
from pseudotrack.teachers.protocol import declared_info
from pseudotrack.teachers.registry import load_tracker
from pseudotrack.tracking.inputs import Points, checked_queries, opened
from pseudotrack.tracking.outputs import (
    checked_output,
    describe,
    write_csv,
    write_npz,
    write_overlay,
)
from pseudotrack.tracking.pose_files import write_deeplabcut, write_sleap
from pseudotrack.tracking.query_files import first_queries, read_queries, within
from pseudotrack.tracks import Size, Tracks, rescale

TRAIL = 12  # frames
_SUGGESTIONS = 5


def track_video(
    url: storage.Url,
    out: storage.Url,
    tracker: str,
    options: Mapping[str, Any],
    points: Points,
    trail: int = TRAIL,
    geometry: storage.Url | None = None,
    depth_scale: float | None = None,
    *,
    part: slice = np.s_[:],
    layout: str | None = None,
    channel: int = 0,
) -> dict[str, Any]:
    """Write the tracks through this `part` of the frames to `out`, whose suffix chooses the format."""
    suffix = checked_output(out, [url, points.file, geometry, options.get("weights")])
    if suffix == ".ply" and geometry is None:
        raise UsageError("Point clouds need depth and cameras: give --geometry.")
    if layout and suffix != ".csv":
        raise UsageError("--format dlc writes a CSV file, so --out must end in .csv.")
    if suffix == ".slp":
        from_pose_extra("sleap_io", "Writing SLEAP's files")
    with opened(url, geometry, depth_scale, channel) as (whole, depth):
        start, stop = whole.frame_range(part.start, part.stop)
        video, marks = whole.sliced(start, stop), None
        if points.file:
            frame = start if points.frame is None else points.frame
            marks = read_queries(points.file, url, frame, points.first_frame).fitted(whole)
            checked_output(out, [marks.file.url])  # which may have been found in a folder
        model = load_tracker(tracker, **options)
        size = decoded_size(video.size, options.get("resolution"))
        length = window_length(declared_info(model), size)
        frames = NumberedFrames(video, size, keep=length)
        if depth is not None:
            depth.check_fits(len(frames if video is whole else whole.frame_times()), video.size)
        marks = marks and within(marks, start, len(frames), is_last=stop is None)
        queries = checked_queries(first_queries(marks) if marks else None, points, frames, video.size, start)
        names = marks.names if marks else list(map(str, range(len(queries))))
        with nullcontext() if suffix == ".ply" else storage.staged(out) as path:
            if path:
                path.touch()  # so that a place that cannot be written costs no tracking
            follower = Follower(model, frames, video.size, size, length)
            if depth is not None:
                follower.geometry = lambda numbers: depth.read(start + numbers, size)
            has_keyframes = marks and len(marks.frame) > len(queries)
            tracks = _through(follower, marks) if marks and has_keyframes else _from(follower, queries)
            seconds, numbers = video.origin + frames.timestamps, start + np.arange(len(frames))
            if path is None:
                write_point_clouds(out, [tracks], _colours(frames, queries, video.size))
            elif suffix == ".mp4":
                write_overlay(path, video, tracks, queries, seconds, trail)
            elif suffix == ".slp":
                count = len(frames if video is whole else whole.frame_times())
                write_sleap(path, tracks, names, start, url, video.size, count)
            elif layout:
                write_deeplabcut(path, tracks, names, start)
            elif suffix == ".csv":
                write_csv(path, tracks, names, start, seconds)
            else:
                write_npz(path, tracks, queries, seconds, names=np.array(names), frame_numbers=numbers)
    result = describe(out, len(frames), video.size, len(queries))
    if marks:
        is_marked = np.zeros_like(tracks.valid)
        is_marked[marks.frame, marks.track] = True
        chosen = frames_to_mark(tracks, is_marked, video.size, _SUGGESTIONS)
        result["frames_to_mark"] = [start + marks.file.first_frame + frame for frame in chosen]
    return result | {"visible_share": float(tracks.visible.mean())}


def _from(follower: Follower, queries: np.ndarray) -> Tracks:
    span = range(len(follower.frames))
    with progress("Tracking", follower.cost(span, queries), "frames") as advance:
        return replace(follower, advance=advance).tracks(span, queries)


def _through(follower: Follower, marks: Marks) -> Tracks:
    count = len(follower.frames)
    keyframes, visible, labelled = marks.dense(0, count)
    hidden = labelled & ~visible
    with progress("Tracking", frames_to_track(follower, keyframes, hidden), "frames") as advance:
        tracks = through_keyframes(replace(follower, advance=advance), keyframes, hidden)
    if follower.geometry is None:
        return tracks
    lifted = []
    for numbers in np.array_split(np.arange(count), -(-count // follower.length)):
        part = tracks[numbers]
        surest = (part.visible * part.confidence).argmax(axis=0)[:, None]
        shrunk = replace(part, xy=rescale(part.xy, follower.size, follower.decoded))
        lifted.append(replace(lift(shrunk, surest, follower.geometry(numbers)), xy=part.xy))
    return Tracks.concatenate(lifted)


def _colours(frames: NumberedFrames, queries: np.ndarray, size: Size) -> np.ndarray:
    colours = np.empty((len(queries), 3), np.uint8)
    xy = rescale(queries[:, 1:], size, frames.size)
    for t in np.unique(queries[:, 0]):
        own = queries[:, 0] == t
        colours[own] = colours_at(frames.one(int(t))[None], np.pad(xy[own], ((0, 0), (1, 0))))
    return colours
