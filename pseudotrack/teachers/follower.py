"""A tracker on a video of any length: whole if that fits, else as a stream if it can, else in windows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np

from pseudotrack.geometry import Geometry
from pseudotrack.teachers import reverse
from pseudotrack.teachers.images import size_within
from pseudotrack.teachers.lifting import track_with_geometry
from pseudotrack.teachers.windows import track_in_windows
from pseudotrack.tracks import Size, TrackerInfo, Tracks, rescale

_DECODED_PIXELS = 720 * 1280  # more than any built-in tracker looks at unless it is told to
_WINDOW_BYTES = 200_000_000
_WINDOW_FRAMES = (16, 256)


class Frames(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, numbers: np.ndarray, /) -> np.ndarray: ...


class Entries(NamedTuple):
    """Tracks as rows."""

    frames: np.ndarray  # (R,)
    points: np.ndarray  # (R,)
    tracks: Tracks  # (R,)

    @classmethod
    def of(cls, tracks: Tracks, numbers: np.ndarray, wanted: np.ndarray | None = None) -> "Entries":
        """The `wanted` (T, N) entries, by default all, of tracks through the frames of these numbers."""
        rows, points = np.nonzero(np.ones_like(tracks.valid) if wanted is None else wanted)
        return cls(numbers[rows], points, tracks[rows, points])

    @classmethod
    def at_queries(cls, queries: np.ndarray, first_point: int = 0) -> "Entries":
        """In its own frame a point is where it was put."""
        sure = np.ones(len(queries), np.float32)
        tracks = Tracks(queries[:, 1:], sure, sure, sure > 0, sure > 0)
        return cls(queries[:, 0].astype(int), first_point + np.arange(len(queries)), tracks)


def decoded_size(size: Size, resolution: Any = None) -> Size:
    """Large frames are shrunk as they are decoded, but not below a resolution that the user asked for."""
    asked = size if resolution == "native" else resolution
    pixels = max(_DECODED_PIXELS, math.prod(asked) if isinstance(asked, list | tuple) else 0)
    return size if math.prod(size) <= pixels else size_within(size, pixels)


def window_length(info: TrackerInfo, size: Size) -> int:
    length = int(np.clip(_WINDOW_BYTES // (3 * size[0] * size[1]), *_WINDOW_FRAMES))
    return min(length, info.max_frames or length)


@dataclass
class Follower:
    """Queries and tracks are in the pixels of a video of `size`, whose `frames` have the size `decoded`.

    A `span` is a range of the frames' numbers, and the t of a query counts within it.
    """

    tracker: Any
    frames: Frames
    size: Size
    decoded: Size
    length: int  # the most frames that are held at once
    geometry: Callable[[np.ndarray], Geometry] | None = None  # of the frames of these numbers, at `decoded`
    advance: Callable[[int], None] = lambda frames: None  # hears of the work that `cost` counts

    def cost(self, span: range, queries: np.ndarray) -> int:
        """In a long span, the frames between the first query and the last are tracked in both directions."""
        return len(span) + (int(np.ptp(queries[:, 0])) if len(span) > self.length else 0)

    def streams(self, span: range) -> bool:
        """An online model that need not look back has no use for windows."""
        info = self.tracker.info
        return len(span) > self.length and info.streams and info.causal and self.geometry is None

    def tracks(self, span: range, queries: np.ndarray, both_ways: bool = False) -> Tracks:
        """With `both_ways`, even a tracker that runs only forwards answers for the frames before a query."""
        numbers = np.array(span)
        if self.streams(span):
            tracks = _collected(self.streamed(span, queries), (len(span), len(queries)))
        elif len(span) > self.length:
            tracks = self._in_windows(numbers, queries)
        else:
            if both_ways and not self.tracker.info.tracks_backwards:
                last = len(span) - 1
                tracks = reverse.track_both_ways(lambda at, own: self.window(numbers[at], own), queries, last)
            else:
                tracks = self.window(numbers, queries)
            self.advance(len(span))
        if self.decoded != self.size:  # rounding must not move a point in its own frame
            tracks.xy[queries[:, 0].astype(int), np.arange(len(queries))] = queries[:, 1:]
        return tracks

    def window(self, numbers: np.ndarray, queries: np.ndarray) -> Tracks:
        """One call of the tracker, on the frames of these numbers."""
        geometry = None if self.geometry is None else self.geometry(numbers)
        return self._enlarged(self._track(self.frames[numbers], self._shrunk(queries), geometry))

    def streamed(self, span: range, queries: np.ndarray) -> Iterator[Entries]:
        """Every entry once: from a stream back from the latest query, and one on from the earliest."""
        yield Entries.at_queries(queries)
        count = math.ceil(len(queries) / (self.tracker.info.max_points or len(queries)))
        for points in (np.arange(first, len(queries), count) for first in range(count)):  # as in `track`
            own, places = queries[points, 0].astype(int), np.arange(len(span))
            for order in (places[own.max() :: -1], places[own.min() :]):
                begins, done = np.abs(own - order[0]), 0
                for tracks in self._stream(
                    span.start + order, np.column_stack([begins, queries[points, 1:]])
                ):
                    steps = done + np.arange(len(tracks.xy))
                    entries = Entries.of(tracks, order[steps], steps[:, None] > begins)
                    yield entries._replace(points=points[entries.points])
                    self.advance(len(steps) // count)
                    done += len(steps)

    def _stream(self, numbers: np.ndarray, queries: np.ndarray) -> Iterator[Tracks]:
        if len(numbers) < 2:
            return
        windows = (
            iter(self.frames[part]) for part in np.split(numbers, range(0, len(numbers), self.length)[1:])
        )
        # The first window is fetched here, so that the tracker does not wait for it.
        pieces = self.tracker.stream(
            chain(next(windows), chain.from_iterable(windows)), self._shrunk(queries)
        )
        while tracks := self._next_window(pieces):
            yield self._enlarged(tracks)

    def _track(self, frames: np.ndarray, queries: np.ndarray, geometry: Geometry | None) -> Tracks:
        if geometry is None:
            return self.tracker.track(frames, queries)
        return track_with_geometry(self.tracker, frames, queries, geometry)

    def _next_window(self, pieces: Iterator[Tracks]) -> Tracks | None:
        """A stream's next pieces, joined to about a window. None at its end."""
        taken, count = [], 0
        while count < self.length and (piece := next(pieces, None)):
            taken.append(piece)
            count += len(piece.xy)
        return Tracks.concatenate(taken) if taken else None

    def _in_windows(self, numbers: np.ndarray, queries: np.ndarray) -> Tracks:
        previous = np.empty(0, int)

        def track(places: np.ndarray, own: np.ndarray) -> Tracks:
            nonlocal previous
            tracks = self.window(numbers[places], own)
            self.advance(len(np.setdiff1d(places, previous)))
            previous = places
            return tracks

        return track_in_windows(track, len(numbers), self.size, queries, self.length)

    def _shrunk(self, queries: np.ndarray) -> np.ndarray:
        xy = queries[:, 1:] if self.decoded == self.size else rescale(queries[:, 1:], self.size, self.decoded)
        return np.column_stack([queries[:, 0], xy]).astype(np.float32)

    def _enlarged(self, tracks: Tracks) -> Tracks:
        if self.decoded == self.size:
            return tracks
        return replace(tracks, xy=rescale(tracks.xy, self.decoded, self.size))


def _collected(rows: Iterator[Entries], shape: tuple[int, int]) -> Tracks:
    arrays = {"xy": np.zeros((*shape, 2), np.float32)}
    arrays |= {name: np.zeros(shape, np.float32) for name in ("visibility", "confidence")}
    arrays |= {name: np.zeros(shape, bool) for name in ("visible", "valid")}
    for frames, points, tracks in rows:
        for name, array in arrays.items():
            array[frames, points] = getattr(tracks, name)
    return Tracks(**arrays)
