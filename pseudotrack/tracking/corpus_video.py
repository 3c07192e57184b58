"""One video of a corpus through a tracker, as a stream of entries whose memory does not grow with it."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pseudotrack.configs.recipe import Recipe
from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.evaluation.marks import Marks
from pseudotrack.geometry import Geometry
from pseudotrack.media.geometry import GeometryFile
from pseudotrack.pipeline.clips.queries import read_mask
from pseudotrack.pipeline.clips.samplers import sift_points
from pseudotrack.pipeline.failures import VideoFailed
from pseudotrack.pipeline.identity import Identity, identify, unchanged, version_now
from pseudotrack.pipeline.inference import Teachers, checked_tracks, finite_only
from pseudotrack.pipeline.prepare import first_geometry_frame
from pseudotrack.pipeline.source import Source
from pseudotrack.pipeline.task import Reader
from pseudotrack.teachers.images import grey
from pseudotrack.teachers.keyframes.propagation import propagate_in_windows
from pseudotrack.teachers.protocol import declared_info
from pseudotrack.teachers.windows import both_sweeps
from pseudotrack.tracking.fetching import FetchedFrames, frame_times, kept_open
from pseudotrack.tracking.follower import enlarged, shrunk
from pseudotrack.tracking.inputs import Points, grid_points
from pseudotrack.tracking.query_files import first_queries, read_queries, within
from pseudotrack.tracking.sparse import decoded_size, window_length
from pseudotrack.tracks import Size, Tracks, inside, rescale

_MAX_CROWDING = 2  # times the first number of points, beyond which none are seeded


class Entries(NamedTuple):
    frames: np.ndarray  # (R,), from the first that is tracked
    points: np.ndarray  # (R,)
    tracks: Tracks  # (R,)


@dataclass(frozen=True)
class Opened:
    """What a preparer has found out about a video."""

    identity: Identity
    version: str | None
    size: Size
    start: int  # the number of the first frame to track
    times: np.ndarray  # of those frames, from the start of the episode or video
    mask: np.ndarray | None
    marks: Marks | None
    first_depth: int | None  # the first frame's place in the geometry, for a tracker that needs that


def open_for_tracking(source: Source, recipe: Recipe, points: Points, part: slice, in_3d: bool) -> Opened:
    with unchanged(source) as snapshot, kept_open(source, recipe.clips) as whole:
        start, stop = whole.frame_range(part.start, part.stop)
        video = whole.sliced(start, stop)
        times, marks, first_depth = frame_times(video) + (video.origin - whole.origin), None, None
        if points.frame is not None and not start <= points.frame < start + len(times):
            raise BadVideo(f"too short: there is no frame {points.frame} among those to track")
        mask = read_mask(url, video.size) if (url := source.mask or recipe.queries.mask) else None
        try:
            if file := source.queries or points.file:
                frame = start if points.frame is None else points.frame
                marks = read_queries(file, source.url, frame, points.first_frame).fitted(whole)
                marks = within(_in_mask(marks, mask), start, len(times), is_last=stop is None)
        except UsageError as error:
            raise BadVideo(f"bad queries: {error}") from None
        try:
            if in_3d:
                with GeometryFile(str(source.geometry), recipe.geometry.depth_scale) as depth:
                    count = len(whole.frame_times())
                    first_depth = start + first_geometry_frame(depth, whole, count, bool(source.span))
        except UsageError as error:
            raise BadVideo(f"bad geometry: {error}") from None
        identity, version = identify(source, snapshot, recipe.clips), version_now(source, snapshot)
        return Opened(identity, version, video.size, start, times, mask, marks, first_depth)


class CorpusVideo:
    def __init__(
        self, source: Source, opened: Opened, recipe: Recipe, points: Points, read: Reader, teachers: Teachers
    ) -> None:
        self._source, self._opened, self._recipe, self._points = source, opened, recipe, points
        self._read, self._teachers = read, teachers
        ((self._name, tracker),) = teachers.trackers.items()
        self._info = declared_info(tracker)
        self._decoded = decoded_size(opened.size, recipe.teachers.parsed_pool()[0].options.get("resolution"))
        self._length = window_length(tracker, self._decoded)
        self._frames = FetchedFrames(read, source, recipe.clips, opened.times, self._decoded)
        self._first = 0 if points.frame is None else points.frame - opened.start
        self.tracker_seconds = 0.0

    def entries(self, reseed: int | None) -> Iterator[Entries]:
        marks, size, count = self._opened.marks, self._opened.size, len(self._frames)
        with closing(self._frames):
            if marks and len(marks.frame) > len(marks.names):
                keyframes, visible, labelled = marks.dense(0, count)
                both_ways, hidden = self._info.tracks_backwards, labelled & ~visible
                tracks = propagate_in_windows(
                    self._track, keyframes.astype(np.float32), hidden, size, self._length, both_ways
                )
                yield _flat(tracks, 0)
                return
            queries = self._first_queries()
            is_online = self._info.streams and self._info.causal and self._opened.first_depth is None
            if count == 1 or (count <= self._length and not reseed):
                yield _flat(self._track(np.arange(count), queries), 0)
            elif is_online and not reseed and not queries[:, 0].any():
                yield from self._streamed(queries)
            else:
                yield from self._swept(queries, reseed)

    def _first_queries(self) -> np.ndarray:
        if marks := self._opened.marks:
            queries = first_queries(marks)
            return np.column_stack([queries[:, 0], queries[:, 1:].clip(-1, self._opened.size[::-1])]).astype(
                np.float32
            )
        xy = self._candidates(self._first)[: self._points.sift]
        if not len(xy):
            reason = f"too few queries: none in frame {self._opened.start + self._first}, or none in the mask"
            raise VideoFailed(reason, suspect=False)
        return np.column_stack([np.full(len(xy), self._first), xy]).astype(np.float32)

    def _candidates(self, frame: int) -> np.ndarray:
        size = self._opened.size
        if self._points.sift:
            xy = rescale(sift_points(grey(self._frames.peek(frame), self._decoded)), self._decoded, size)
        else:
            xy = grid_points((self._points.grid, self._points.grid), size)
        return xy[_allowed(xy, self._opened.mask)]

    def _swept(self, queries: np.ndarray, reseed: int | None) -> Iterator[Entries]:
        """Without reseeding, a point that is given up keeps a row in every frame. With it, its track ends."""
        count, own = len(self._frames), queries[:, 0].astype(int)
        yield _pinned(own, np.arange(len(own)), queries[:, 1:])
        forward, backward = both_sweeps(self._track, count, self._opened.size, queries, self._length)
        for sweep in (backward, forward):
            last_xy, seed_at = (
                queries[:, 1:].copy(),
                self._first + reseed if reseed and sweep is forward else None,
            )
            while not sweep.is_finished:
                lost = sweep.lost
                new, (frames, points), tracks = sweep.advance(seed_at)
                if len(lost) and not reseed:
                    unknown = np.zeros((len(new), len(lost)))
                    given_up = self._info.rule.tracks(
                        np.tile(last_xy[lost], (len(new), 1, 1)), unknown, unknown
                    )
                    yield _flat(given_up, 0)._replace(
                        frames=new.repeat(len(lost)), points=np.tile(lost, len(new))
                    )
                seen = np.empty((0, 2), np.float32)
                if tracks:
                    later, at_end = frames != own[points], frames == new[-1]
                    yield Entries(frames[later], points[later], tracks[later])
                    if not reseed:
                        last_xy[points[at_end]] = tracks.xy[at_end]
                    seen = tracks.xy[at_end & tracks.visible]
                if reseed and seed_at == new[-1] and not sweep.is_finished:
                    xy = self._new_points(int(new[-1]), seen)
                    yield _pinned(np.full(len(xy), seed_at), len(own) + np.arange(len(xy)), xy)
                    sweep.add(xy)
                    own, seed_at = np.append(own, np.full(len(xy), seed_at)), int(new[-1]) + reseed

    def _new_points(self, frame: int, seen: np.ndarray) -> np.ndarray:
        """The best candidate in each cell of the grid that holds no visible point."""
        size, sift = self._opened.size, self._points.sift
        side = math.ceil(math.sqrt(sift)) if sift else self._points.grid

        def cells(xy: np.ndarray) -> np.ndarray:
            return rescale(xy, size, (side, side)).round().clip(0, side - 1) @ [1, side]

        xy, seen = self._candidates(frame), seen[inside(seen, size)]
        xy = xy[~np.isin(cells(xy), cells(seen))]
        room = max(0, _MAX_CROWDING * (sift or side**2) - len(seen))
        return xy[np.sort(np.unique(cells(xy), return_index=True)[1])][:room]

    def _streamed(self, queries: np.ndarray) -> Iterator[Entries]:
        size, tracker, done = self._opened.size, self._teachers.trackers[self._name], 0
        parts = tracker.stream(self._frames.in_order(self._length), shrunk(queries, size, self._decoded))  # type: ignore[attr-defined]
        while part := self._ask(lambda teacher: (part := next(parts, None)) and finite_only(teacher, part)):
            yield _flat(enlarged(part, self._decoded, size), done)
            done += len(part.xy)

    def _track(self, numbers: np.ndarray, queries: np.ndarray) -> Tracks:
        size, first, geometry = self._opened.size, self._opened.first_depth, None
        if first is not None:
            geometry = self._read(_read_geometry, self._source, self._recipe, first + numbers, self._decoded)
        tracks = self._ask(
            checked_tracks, self._frames[numbers], shrunk(queries, size, self._decoded), geometry
        )
        return enlarged(tracks, self._decoded, size)

    def _ask(self, *question: Any) -> Any:
        answer, seconds = self._teachers.submit(self._name, *question).result()
        self.tracker_seconds += seconds
        return answer


def _read_geometry(source: Source, recipe: Recipe, numbers: np.ndarray, size: Size) -> Geometry:
    with GeometryFile(str(source.geometry), recipe.geometry.depth_scale) as depth:
        return depth.read(numbers, size)


def _allowed(xy: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    if mask is None:
        return np.ones(len(xy), bool)
    x, y = xy.round().astype(int).clip(0, np.array(mask.shape[::-1]) - 1).T
    return mask[y, x]


def _in_mask(marks: Marks, mask: np.ndarray | None) -> Marks:
    """Without the tracks that begin outside it."""
    kept = np.unique(marks.track[marks.visible])[_allowed(first_queries(marks)[:, 1:], mask)]
    if not len(kept):
        raise marks.file.error("none of its points begins in the mask")
    return marks.select(np.isin(marks.track, kept))


def _flat(tracks: Tracks, first_frame: int) -> Entries:
    frames, points = np.indices(tracks.valid.shape).reshape(2, -1)
    return Entries(first_frame + frames, points, tracks[frames, points])


def _pinned(frames: np.ndarray, points: np.ndarray, xy: np.ndarray) -> Entries:
    """In its own frame a point is where it was put."""
    sure = np.ones(len(xy), np.float32)
    return Entries(frames, points, Tracks(xy, sure, sure, sure > 0, sure > 0))
