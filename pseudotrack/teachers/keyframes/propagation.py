"""From keyframes to tracks: which stretches of the video are tracked, and from where."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pseudotrack.errors import UsageError
from pseudotrack.teachers.base import checked_inputs
from pseudotrack.teachers.follower import Follower, decoded_size, window_length
from pseudotrack.teachers.keyframes.joining import joined
from pseudotrack.teachers.protocol import Tracker, declared_info
from pseudotrack.tracks import Size, Tracks, inside

_MAX_SPARE = 1.5  # a call covers at most this many times the frames of the longest stretch in it


class Stretch(NamedTuple):
    """A point's frames from one keyframe to the next, or between a keyframe and an end of the video."""

    start: int
    end: int  # included
    point: int
    keys: tuple[int, ...]  # those of `start` and `end` that are keyframes


class Call(NamedTuple):
    """Stretches that are tracked together."""

    stretches: list[Stretch]
    span: range
    columns: dict[tuple[int, int], int]  # each keyframe's row of `queries`, by its frame and point
    queries: np.ndarray


def propagate(
    tracker: Tracker, frames: np.ndarray, keyframes: np.ndarray, hidden: np.ndarray | None = None
) -> Tracks:
    """Tracks through frames (T, H, W, 3) that pass through `keyframes` (T, N, 2), NaN where not marked.

    `hidden` (T, N) says where a point is known not to be seen. `frames` may be a memory map.
    """
    frames, _ = checked_inputs(frames, np.empty((0, 3)))
    keyframes, size = np.asarray(keyframes, np.float32), frames.shape[1:3]
    if keyframes.ndim != 3 or keyframes.shape[::2] != (len(frames), 2):
        raise UsageError(f"keyframes must be (T, N, 2) with T = {len(frames)}, not {keyframes.shape}.")
    hidden = np.zeros(keyframes.shape[:2], bool) if hidden is None else np.asarray(hidden, bool)
    if hidden.shape != keyframes.shape[:2]:
        raise UsageError(f"hidden must be {keyframes.shape[:2]}, as keyframes is, not {hidden.shape}.")
    for t, n in np.argwhere(~np.isnan(keyframes).all(-1) & ~hidden & ~inside(keyframes, size, 2.5)):
        raise UsageError(
            f"Point {n} in frame {t} (x={keyframes[t, n, 0]:g}, y={keyframes[t, n, 1]:g}) is not in the "
            f"frames, which are {size[1]} wide and {size[0]} high."
        )
    follower = Follower(
        tracker, frames, size, size, window_length(declared_info(tracker), decoded_size(size))
    )
    return through_keyframes(follower, keyframes, hidden)


def through_keyframes(follower: Follower, keyframes: np.ndarray, hidden: np.ndarray) -> Tracks:
    """The same for frames that need not be in memory, and keyframes that have been checked."""
    keyframes, size = np.asarray(keyframes, np.float32), follower.size
    known = np.isfinite(keyframes).all(-1)
    seen = known & ~hidden
    certain = (seen | hidden).astype(np.float32)
    result = Tracks(np.nan_to_num(keyframes, copy=True), seen * certain, certain, seen.copy(), known.copy())
    for stretches, span, columns, queries in _calls(keyframes, hidden, size):
        start, tracks = span.start, follower.tracks(span, queries, both_ways=True)
        for each in stretches:
            rows = np.s_[each.start - start : each.end - start + 1]
            sides = [
                _pinned(tracks[rows, [columns[t, each.point]]], t - each.start, keyframes[t, each.point])
                for t in each.keys
            ]
            found = joined(sides[0], sides[1], size) if len(sides) == 2 else sides[0]
            for name in ("xy", "visibility", "confidence", "visible", "valid"):
                getattr(result, name)[each.start : each.end + 1, each.point] = getattr(found, name)[:, 0]
    result.xy[known], result.valid[known], result.confidence[known] = keyframes[known], True, 1
    result.visibility[seen], result.visible[seen] = 1, True
    result.visibility[hidden], result.visible[hidden] = 0, False
    return result


def frames_to_track(follower: Follower, keyframes: np.ndarray, hidden: np.ndarray) -> int:
    """The work of `through_keyframes`, as the follower counts it."""
    return sum(follower.cost(call.span, call.queries) for call in _calls(keyframes, hidden, follower.size))


def _calls(keyframes: np.ndarray, hidden: np.ndarray, size: Size) -> Iterator[Call]:
    for stretches in _grouped(_stretches(np.isfinite(keyframes).all(-1) & ~hidden)):
        span = range(min(each.start for each in stretches), max(each.end for each in stretches) + 1)
        keys = sorted({(t, each.point) for each in stretches for t in each.keys})
        times, points = np.array(keys).T
        xy = keyframes[times, points].clip(-0.5, np.array(size[::-1]) - 0.5)
        queries = np.column_stack([times - span.start, xy]).astype(np.float32)
        yield Call(stretches, span, {key: column for column, key in enumerate(keys)}, queries)


def _stretches(seen: np.ndarray) -> Iterator[Stretch]:
    """Those that have a frame without a mark."""
    last = len(seen) - 1
    for point, column in enumerate(seen.T):
        keys = np.flatnonzero(column).tolist()
        yield from (
            Stretch(start, end, point, (start, end)) for start, end in pairwise(keys) if end > start + 1
        )
        if keys and keys[0] > 0:
            yield Stretch(0, keys[0], point, (keys[0],))
        if keys and keys[-1] < last:
            yield Stretch(keys[-1], last, point, (keys[-1],))


def _grouped(stretches: Iterator[Stretch]) -> list[list[Stretch]]:
    """Stretches of like length and place share a call, so points marked on different frames cost little."""
    by_length = defaultdict(list)
    for each in sorted(stretches):
        by_length[(each.end - each.start).bit_length() // 2].append(each)
    calls: list[list[Stretch]] = []
    for alike in by_length.values():
        longest = 0
        for each in alike:
            span = each.end - each.start
            if longest and each.end - calls[-1][0].start <= _MAX_SPARE * max(longest, span):
                calls[-1].append(each)
                longest = max(longest, span)
            else:
                calls.append([each])
                longest = span
    return sorted(calls)


def _pinned(tracks: Tracks, row: int, xy: np.ndarray) -> Tracks:
    """A user's own tracker may move a query in its own frame, or call it hidden there."""
    tracks = replace(tracks, xyz=None, dynamic=None)
    tracks.xy[row], tracks.valid[row], tracks.confidence[row] = xy, True, 1
    return tracks
