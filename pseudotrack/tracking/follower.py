"""A tracker on a video of any length, from queries or through keyframes, a window of frames at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pseudotrack.evaluation.marks import Marks
from pseudotrack.media.geometry import GeometryFile
from pseudotrack.media.numbered import NumberedFrames
from pseudotrack.progress import progress
from pseudotrack.teachers.keyframes.propagation import frames_to_track, propagate_in_windows
from pseudotrack.teachers.lifting import lift, track_with_geometry
from pseudotrack.teachers.windows import WindowTracker, track_in_windows
from pseudotrack.tracks import Size, Tracks, rescale


@dataclass
class Follower:
    """Queries and tracks are in the pixels of a video of `size`, from which `frames` may have been shrunk."""

    tracker: Any
    frames: NumberedFrames
    size: Size
    length: int  # of a window
    depth: GeometryFile | None
    start: int  # the number that the first of `frames` has in the video

    def from_queries(self, queries: np.ndarray) -> Tracks:
        count, info = len(self.frames), self.tracker.info
        if (
            info.streams
            and info.causal
            and count > self.length
            and self.depth is None
            and not queries[:, 0].any()
        ):
            tracks = self._streamed(queries)
        else:
            # The frames between the first query and the last are swept in both directions.
            with self._windows(count + (int(np.ptp(queries[:, 0])) if count > self.length else 0)) as track:
                tracks = track_in_windows(track, count, self.size, queries, self.length)
        if self.frames.size != self.size:
            tracks.xy[queries[:, 0].astype(int), np.arange(len(queries))] = queries[:, 1:]
        return tracks

    def through(self, marks: Marks) -> Tracks:
        keyframes, visible, labelled = marks.dense(0, len(self.frames))
        keyframes, hidden, both_ways = (
            keyframes.astype(np.float32),
            labelled & ~visible,
            self.tracker.info.tracks_backwards,
        )
        with self._windows(frames_to_track(keyframes, hidden)) as track:
            tracks = propagate_in_windows(track, keyframes, hidden, self.size, self.length, both_ways)
        if self.depth is None:
            return tracks
        windows = np.array_split(np.arange(len(self.frames)), -(-len(self.frames) // self.length))
        return Tracks.concatenate([self._lifted(tracks[numbers], numbers) for numbers in windows])

    def _lifted(self, tracks: Tracks, numbers: np.ndarray) -> Tracks:
        assert self.depth is not None
        surest = (tracks.visible * tracks.confidence).argmax(axis=0)[:, None]
        small = replace(tracks, xy=rescale(tracks.xy, self.size, self.frames.size))
        return replace(
            lift(small, surest, self.depth.read(self.start + numbers, self.frames.size)), xy=tracks.xy
        )

    def _streamed(self, queries: np.ndarray) -> Tracks:
        """An online model that need not look back has no use for our windows."""
        parts, count = [], len(self.frames)
        with progress("Tracking", count, "frames") as advance:
            for part in self.tracker.stream(
                map(self.frames.one, range(count)), shrunk(queries, self.size, self.frames.size)
            ):
                parts.append(part)
                advance(len(part.xy))
        return enlarged(Tracks.concatenate(parts), self.frames.size, self.size)

    @contextmanager
    def _windows(self, work: int) -> Iterator[WindowTracker]:
        previous = np.empty(0, int)
        with progress("Tracking", work, "frames") as advance:

            def track(numbers: np.ndarray, queries: np.ndarray) -> Tracks:
                nonlocal previous
                frames, queries = self.frames[numbers], shrunk(queries, self.size, self.frames.size)
                if self.depth is None:
                    tracks = self.tracker.track(frames, queries)
                else:
                    geometry = self.depth.read(self.start + numbers, self.frames.size)
                    tracks = track_with_geometry(self.tracker, frames, queries, geometry)
                advance(len(np.setdiff1d(numbers, previous)))
                previous = numbers
                return enlarged(tracks, self.frames.size, self.size)

            yield track


def shrunk(queries: np.ndarray, size: Size, decoded: Size) -> np.ndarray:
    return (
        queries
        if decoded == size
        else np.column_stack([queries[:, 0], rescale(queries[:, 1:], size, decoded)])
    )


def enlarged(tracks: Tracks, decoded: Size, size: Size) -> Tracks:
    return tracks if decoded == size else replace(tracks, xy=rescale(tracks.xy, decoded, size))
