"""Tracking a long video in overlapping windows: one scheme for every tracker.

One sweep runs forwards from the earliest query and one backwards from the latest. Each window hands its
points to the next as new queries, in a shared frame where they are clearly seen. A point that is hidden in
all shared frames is not queried there, since it would stick to what hides it. Instead an earlier frame
that shows it is put in front of the next window, so that the tracker can find it again.
"""

from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np

from pseudotrack.tracks import Size, Tracks, inside

# Tracks queries (N, 3) through the video's frames of the given numbers. Their t counts within those.
WindowTracker = Callable[[np.ndarray, np.ndarray], Tracks]

_OVERLAP = 8
_MEMORY = 4  # earlier frames kept for hidden points
_GOOD_ENOUGH = 0.8  # of a point's best clarity; sharing few query frames makes some trackers much cheaper


def track_in_windows(
    track: WindowTracker,
    count: int,
    size: Size,
    queries: np.ndarray,
    length: int,
    inherits_doubt: bool = True,
) -> Tracks:
    """Tracks through `count` frames of `size`, from calls on at most `length` (2 or more) frames each.

    Within a sweep, a call needs only frames of the call before it and the next ones in order.
    A point that has to be given up keeps its last position and is not `valid`.
    """
    if count <= length:
        return track(np.arange(count), queries)
    shape = (count, len(queries))
    own = np.arange(count)[:, None] == queries[:, 0]
    arrays = {
        "xy": np.broadcast_to(queries[:, 1:], (*shape, 2)).astype(np.float32),
        "visibility": own.astype(np.float32),
        "confidence": own.astype(np.float32),
        "visible": own,
        "valid": own.copy(),
    }
    for sweep in both_sweeps(track, count, size, queries, length):
        sweep.inherits_doubt = inherits_doubt
        while not sweep.is_finished:
            last, lost = sweep.last_frame, sweep.lost
            new, places, tracks = sweep.advance()
            arrays["xy"][new[:, None], lost] = arrays["xy"][last, lost]
            if tracks:
                _store(arrays, places, tracks)
    if "dynamic" in arrays:
        arrays["dynamic"][:] = arrays["dynamic"].any(0)
    return Tracks(**arrays)


def both_sweeps(
    track: WindowTracker, count: int, size: Size, queries: np.ndarray, length: int
) -> list["Sweep"]:
    frames, xy = queries[:, 0].astype(int), queries[:, 1:]
    forward = Sweep(track, range(count), frames, xy, size, length)
    return [forward, Sweep(track, range(count)[::-1], count - 1 - frames, xy, size, length)]


class Sweep:
    """Follows each point from the step at which it `begins`, window by window. Step s is `order[s]`."""

    inherits_doubt = True  # a window cannot know that its queries are off, so it is no surer than the last

    def __init__(
        self, track: WindowTracker, order: range, begins: np.ndarray, xy: np.ndarray, size: Size, length: int
    ) -> None:
        self._track, self._order, self._size, self._length = track, order, size, length
        self._overlap, self._memory = min(_OVERLAP, max(1, length // 4)), min(_MEMORY, length // 8)
        self._begins = begins
        # Where each point is queried next. The step is -1 once it is given up.
        self._anchors, self._anchor_xy = begins.copy(), xy.copy()
        self._done = int(begins.min()) if begins.min() < len(order) - 1 else len(order)
        self._carried = np.empty(0, int)
        self._ceiling = np.ones(
            len(begins), np.float32
        )  # the least confidence at any of a point's hand-overs

    @property
    def is_finished(self) -> bool:
        return self._done == len(self._order)

    @property
    def last_frame(self) -> int:
        """Of the window before."""
        return self._order[self._done - 1]

    @property
    def lost(self) -> np.ndarray:
        return np.flatnonzero(self._anchors < 0)

    def add(self, xy: np.ndarray) -> None:
        """More points, which begin in `last_frame`."""
        steps = np.full(len(xy), self._done - 1)
        self._begins, self._anchors = np.append(self._begins, steps), np.append(self._anchors, steps)
        self._anchor_xy = np.concatenate([self._anchor_xy, xy])
        self._ceiling = np.append(self._ceiling, np.ones(len(xy), np.float32))

    def advance(
        self, until: int | None = None
    ) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray], Tracks | None]:
        """One window, which ends at step `until` if it gets there.

        Returns its new frames, and the frames and points (R,) of its new entries with their tracks (R,).
        """
        done, anchors, order = self._done, self._anchors, self._order
        stop = min(
            done + self._length - len(self._carried), len(order), len(order) if until is None else until + 1
        )
        steps = np.concatenate([self._carried, np.arange(done, stop)])
        frames, points = order.start + order.step * steps, np.flatnonzero((anchors >= 0) & (anchors < stop))
        places, entries = (points, points), None
        if len(points):
            own = np.searchsorted(steps, anchors[points])
            tracks = self._track(frames, np.column_stack([own, self._anchor_xy[points]]).astype(np.float32))
            rows, columns = np.nonzero(steps[:, None] >= np.maximum(self._begins[points], done))
            places, entries = (frames[rows], points[columns]), tracks[rows, columns]
            if self.inherits_doubt:
                entries = replace(
                    entries, confidence=np.minimum(entries.confidence, self._ceiling[places[1]])
                )

            chosen = _hand_over(_clarity(tracks, own, self._size), self._overlap, self._memory)
            moved, there = (chosen != own)[:, None], tracks.xy[chosen, np.arange(len(points))]
            self._anchor_xy[points] = np.where(moved, there, self._anchor_xy[points])
            handed = np.where(chosen == own, 1, tracks.confidence[chosen, np.arange(len(points))])
            self._ceiling[points] = np.minimum(self._ceiling[points], handed)
            anchors[points] = np.where(chosen < 0, -1, steps[chosen])
        self._carried = np.union1d(anchors[(anchors >= 0) & (anchors < stop)], steps[-self._overlap :])
        self._done = stop
        return frames[steps >= done], places, entries


def _store(arrays: dict[str, np.ndarray], places: tuple[np.ndarray, np.ndarray], tracks: Tracks) -> None:
    shape = arrays["valid"].shape
    if tracks.xyz is not None and "xyz" not in arrays:
        arrays["xyz"] = np.full((*shape, 3), np.nan, np.float32)
    if tracks.dynamic is not None and "dynamic" not in arrays:
        arrays["dynamic"] = np.zeros(shape, bool)
    for field in fields(tracks):
        if getattr(tracks, field.name) is not None:
            arrays[field.name][places] = getattr(tracks, field.name)


def _clarity(tracks: Tracks, own: np.ndarray, size: Size) -> np.ndarray:
    """How good a place (T, N) each frame is to query each point again; 0 where it must not be."""
    # Networks call some points visible that have just left the picture.
    visible = tracks.visible & inside(tracks.xy, size)
    seen = np.pad(visible, ((1, 1), (0, 0)), "edge")
    # Just before and after an occlusion, a point's surroundings are partly the occluder's.
    clarity = visible * tracks.visibility * tracks.confidence * np.where(seen[:-2] & seen[2:], 1, 0.3)
    clarity[np.arange(len(clarity))[:, None] < own] = 0
    clarity[own, np.arange(len(own))] = 1
    return np.nan_to_num(clarity)


def _hand_over(clarity: np.ndarray, overlap: int, memory: int) -> np.ndarray:
    """For each point the frame of this window in which the next one queries it, or -1."""
    first_shared = max(0, len(clarity) - overlap)
    chosen = _cover(clarity[first_shared:], overlap)
    hidden = chosen < 0
    chosen += first_shared
    # Of the earlier frames, the latest look most like what is to come.
    recency = np.linspace(0.3, 1, first_shared)[:, None]
    earlier = np.where(clarity[:first_shared, hidden] > 0, clarity[:first_shared, hidden] + 1, 0)
    chosen[hidden] = _cover(earlier * recency, memory)
    return chosen


def _cover(clarity: np.ndarray, most: int) -> np.ndarray:
    """A frame for each point, or -1, out of at most `most` frames. Greedy: the most useful frame first."""
    good = (clarity > 0) & (clarity >= _GOOD_ENOUGH * clarity.max(0, initial=0))
    chosen = np.full(clarity.shape[1], -1)
    frames: list[int] = []
    while len(frames) < most and good[:, chosen < 0].any():
        frames.append(int((clarity * good)[:, chosen < 0].sum(1).argmax()))
        chosen[(chosen < 0) & good[frames[-1]]] = frames[-1]
    for frame in frames:
        chosen[(chosen < 0) & (clarity[frame] > 0)] = frame
    return chosen
