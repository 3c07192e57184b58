"""One video of a corpus through a tracker, as a stream of entries whose memory does not grow with it."""

import math
from collections.abc import Iterator
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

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
from pseudotrack.teachers.follower import Entries, Follower, decoded_size, window_length
from pseudotrack.teachers.images import grey
from pseudotrack.teachers.keyframes.propagation import through_keyframes
from pseudotrack.teachers.protocol import declared_info
from pseudotrack.teachers.windows import both_sweeps
from pseudotrack.tracking.fetching import FetchedFrames, kept_open, times_and_frames
from pseudotrack.tracking.inputs import Points, grid_points, on_the_frame
from pseudotrack.tracking.query_files import first_queries, read_queries, within
from pseudotrack.tracks import Size, TrackerInfo, Tracks, inside, rescale

FIRST_TRACKED = -1  # stands for that frame in marks that are read before their video is opened
_MAX_CROWDING = 2  # times the first number of points, beyond which none are seeded


@dataclass(frozen=True)
class Opened:
    """What a preparer has found out about a video."""

    identity: Identity
    version: str | None
    size: Size
    decoded: Size
    length: int  # of a window
    start: int  # the number of the first frame to track
    times: np.ndarray  # of those frames, from the start of the episode or video
    mask: np.ndarray | None
    marks: Marks | None
    first_depth: int | None  # the first frame's place in the geometry, for a tracker that needs that


def open_for_tracking(
    source: Source, recipe: Recipe, points: Points, part: slice, info: TrackerInfo
) -> tuple[Opened, np.ndarray]:
    """And its frames, if they fit in a window."""
    with unchanged(source) as snapshot, kept_open(source, recipe.clips) as whole:
        start, stop = whole.frame_range(part.start, part.stop)
        video, marks, first_depth = whole.sliced(start, stop), source.marks, None
        decoded = decoded_size(video.size, recipe.teachers.parsed_pool()[0].options.get("resolution"))
        length = window_length(info, decoded)
        times, frames = times_and_frames(video, decoded, length)
        times += video.origin - whole.origin
        if points.frame is not None and not start <= points.frame < start + len(times):
            raise BadVideo(f"too short: there is no frame {points.frame} among those to track")
        mask = read_mask(url, video.size) if (url := source.mask or recipe.queries.mask) else None
        try:
            frame = start if points.frame is None else points.frame
            if source.queries:
                marks = read_queries(source.queries, source.url, frame, points.first_frame)
            if marks:
                marks = replace(marks, frame=np.where(marks.frame == FIRST_TRACKED, frame, marks.frame))
                marks = within(_in_mask(marks.fitted(whole), mask), start, len(times), is_last=stop is None)
        except UsageError as error:
            raise BadVideo(f"bad queries: {error}") from None
        try:
            if info.needs_geometry:
                with GeometryFile(str(source.geometry), recipe.geometry.depth_scale) as depth:
                    count = len(whole.frame_times())
                    first_depth = start + first_geometry_frame(depth, whole, count, bool(source.span))
        except UsageError as error:
            raise BadVideo(f"bad geometry: {error}") from None
        identity, version = identify(source, snapshot, recipe.clips), version_now(source, snapshot)
        opened = Opened(
            identity, version, video.size, decoded, length, start, times, mask, marks, first_depth
        )
        return opened, frames


class CorpusVideo(Follower):
    """Its frames are decoded by the preparers, and its tracker runs on the teachers' threads."""

    frames: FetchedFrames

    def __init__(
        self, source: Source, recipe: Recipe, points: Points, part: slice, read: Reader, teachers: Teachers
    ) -> None:
        ((self._name, tracker),) = teachers.trackers.items()
        opened, first_frames = read(open_for_tracking, source, recipe, points, part, declared_info(tracker))
        # Ray's arrays share their message's memory, so keeping one until the commit would keep the frames.
        opened, decoded = deepcopy(opened), opened.decoded
        frames = FetchedFrames(read, source, recipe.clips, opened.times, decoded, first_frames)
        super().__init__(tracker, frames, opened.size, decoded, opened.length)
        if (first := opened.first_depth) is not None:
            self.geometry = lambda numbers: read(_read_geometry, source, recipe, first + numbers, decoded)
        self.opened, self._points, self._teachers = opened, points, teachers
        self._first = 0 if points.frame is None else points.frame - opened.start
        self.tracker_seconds = 0.0

    def entries(self, reseed: int | None) -> Iterator[Entries]:
        """Their frames count from the first that is tracked."""
        marks, span = self.opened.marks, range(len(self.frames))
        with closing(self.frames):
            if marks and len(marks.frame) > len(marks.names):
                keyframes, visible, labelled = marks.dense(0, len(span))
                tracks = through_keyframes(self, keyframes, labelled & ~visible)
                for numbers in np.array_split(span, -(-len(span) // self.length)):
                    yield Entries.of(tracks[numbers], numbers)
                return
            queries = self._first_queries()
            if len(span) == 1 or (len(span) <= self.length and not reseed):
                yield Entries.of(self.tracks(span, queries), np.array(span))
            elif self.streams(span) and not reseed:
                yield from self.streamed(span, queries)
            else:
                yield from self._swept(queries, reseed)

    def _first_queries(self) -> np.ndarray:
        if marks := self.opened.marks:
            return on_the_frame(first_queries(marks), self.size)
        xy = self._candidates(self._first)[: self._points.sift]
        if not len(xy):
            reason = f"too few queries: none in frame {self.opened.start + self._first}, or none in the mask"
            raise VideoFailed(reason, suspect=False)
        return np.column_stack([np.full(len(xy), self._first), xy]).astype(np.float32)

    def _candidates(self, frame: int) -> np.ndarray:
        if self._points.sift:
            xy = rescale(sift_points(grey(self.frames.peek(frame), self.decoded)), self.decoded, self.size)
        else:
            xy = grid_points((self._points.grid, self._points.grid), self.size)
        return xy[_allowed(xy, self.opened.mask)]

    def _swept(self, queries: np.ndarray, reseed: int | None) -> Iterator[Entries]:
        """Without reseeding, a point that is given up keeps a row in every frame. With it, its track ends."""
        own = queries[:, 0].astype(int)
        yield Entries.at_queries(queries)
        forward, backward = both_sweeps(self.window, len(self.frames), self.size, queries, self.length)
        for sweep in (backward, forward):
            last_xy = queries[:, 1:].copy()
            seed_at = self._first + reseed if reseed and sweep is forward else None
            while not sweep.is_finished:
                lost = sweep.lost
                new, (frames, points), tracks = sweep.advance(seed_at)
                if len(lost) and not reseed:
                    unknown = np.zeros((len(new), len(lost)))
                    still = np.tile(last_xy[lost], (len(new), 1, 1))
                    given_up = Entries.of(self.tracker.info.rule.tracks(still, unknown, unknown), new)
                    yield given_up._replace(points=lost[given_up.points])
                seen = np.empty((0, 2), np.float32)
                if tracks:
                    later, at_end = frames != own[points], frames == new[-1]
                    yield Entries(frames[later], points[later], tracks[later])
                    if not reseed:
                        last_xy[points[at_end]] = tracks.xy[at_end]
                    seen = tracks.xy[at_end & tracks.visible]
                if reseed and seed_at == new[-1] and not sweep.is_finished:
                    xy = self._new_points(int(new[-1]), seen)
                    yield Entries.at_queries(np.column_stack([np.full(len(xy), seed_at), xy]), len(own))
                    sweep.add(xy)
                    own, seed_at = np.append(own, np.full(len(xy), seed_at)), int(new[-1]) + reseed

    def _new_points(self, frame: int, seen: np.ndarray) -> np.ndarray:
        """The best candidate in each cell of the grid that holds no visible point."""
        size, sift = self.size, self._points.sift
        side = math.ceil(math.sqrt(sift)) if sift else self._points.grid

        def cells(xy: np.ndarray) -> np.ndarray:
            return rescale(xy, size, (side, side)).round().clip(0, side - 1) @ [1, side]

        xy, seen = self._candidates(frame), seen[inside(seen, size)]
        xy = xy[~np.isin(cells(xy), cells(seen))]
        room = max(0, _MAX_CROWDING * (sift or side**2) - len(seen))
        return xy[np.sort(np.unique(cells(xy), return_index=True)[1])][:room]

    def _track(self, frames: np.ndarray, queries: np.ndarray, geometry: Geometry | None) -> Tracks:
        return self._ask(checked_tracks, frames, queries, geometry)

    def _next_window(self, pieces: Iterator[Tracks]) -> Tracks | None:
        pull = super()._next_window
        return self._ask(lambda tracker: (tracks := pull(pieces)) and finite_only(tracker, tracks))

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
