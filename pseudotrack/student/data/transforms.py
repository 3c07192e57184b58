"""The part of a clip that one step sees (some frames, a window, some points), and its augmentation."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pseudotrack.configs.student import StudentSettings, TrainingSettings
from pseudotrack.networks.base import StudentSpec
from pseudotrack.student.data.loader import Example
from pseudotrack.tracks import Size, inside, rescale

_ZOOM = 1.25  # at most, in or out
_DRIFT = 0.015  # typical speed of the window, in its own sides per frame
_MAX_SHRINKING = 2  # beyond this, bilinear sampling would skip pixels
_BILINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_ERASED_FRAMES = 0.2
_ERASED_SIDE = (0.05, 0.3)  # of the frame's
_BLURRED_CLIPS = 0.25


def clip_length(rng: np.random.Generator, settings: TrainingSettings) -> int:
    shortest = min(settings.min_frames or settings.frames, settings.frames)
    return int(rng.integers(shortest, settings.frames, endpoint=True))


@dataclass(frozen=True)
class Viewer:
    settings: StudentSettings
    spec: StudentSpec

    def view(self, clip: Example, size: Size, rng: np.random.Generator) -> Example:
        """A random view of the clip, whose frames measure `size` at the working scale.

        It is built around one query, so that it always has a point to track: a keyframe, if there is any.
        """
        anchor = clip.queries[rng.integers(len(clip.queries))]
        if clip.marked is not None:
            time, point = rng.choice(np.argwhere(clip.marked))
            at_keyframe = np.column_stack([np.full(len(clip.queries), time), clip.xy[time]])
            queries = np.where(clip.marked[time, :, None], at_keyframe, clip.queries).astype(np.float32)
            clip, anchor = replace(clip, queries=queries), queries[point]
        times = self._times(len(clip.frames), int(anchor[0]), rng)
        example = self._windowed(_at_times(clip, times), size, anchor[1:], times.index(int(anchor[0])), rng)
        if self.settings.augment:
            erase(example, rng)
            degrade(example.frames, rng)
        example = self._with_points(example, rng)
        return (
            mirrored(example, rng, upright=True, causal=self.spec.causal)
            if self.settings.augment
            else example
        )

    def window(self, size: Size) -> Size:
        """The size of a view of frames that measure `size`."""
        if self.spec.whole_frames:
            return size
        sides = (
            np.minimum(size, self.settings.crop or size) // self.spec.size_multiple * self.spec.size_multiple
        )
        height, width = np.maximum(sides, self.spec.min_side).tolist()
        return height, width

    def _times(self, count: int, anchor: int, rng: np.random.Generator) -> range:
        """Evenly spaced frame numbers, one of which is `anchor`."""
        length = min(count, clip_length(rng, self.settings))
        step = int(rng.integers(1, min(self.settings.max_frame_step, count // length), endpoint=True))
        times = range(anchor % step, count, step)
        earliest, latest = max(0, anchor // step - length + 1), min(anchor // step, len(times) - length)
        first = latest if self.spec.causal else int(rng.integers(earliest, latest, endpoint=True))
        return times[first : first + length]

    def _windowed(
        self, clip: Example, size: Size, anchor: np.ndarray, anchor_time: int, rng: np.random.Generator
    ) -> Example:
        """Resized, and cut to a window that holds the anchor. Augmentation adds zoom and drift."""
        source = clip.frames.shape[1:3]
        height, width = self.window(size)
        zoom = _ZOOM ** rng.uniform(-1, 1) if self.settings.augment else 1
        zoomed = max(height, round(size[0] * zoom)), max(width, round(size[1] * zoom))

        sides = np.array([width, height])
        speed = rng.normal(0, _DRIFT, 2) * sides * self.settings.augment
        corner = rescale(anchor, source, zoomed) - rng.uniform(0.1, 0.9, 2) * sides
        corners = corner + speed * (np.arange(len(clip.frames)) - anchor_time)[:, None]
        corners = np.rint(corners).clip(0, zoomed[::-1] - sides).astype(int)  # (T, 2) as x, y

        frames = _cut(clip.frames, zoomed, corners, (height, width))
        xy = (rescale(clip.xy, source, zoomed) - corners[:, None]).astype(np.float32)
        queries = clip.queries.copy()
        queries[:, 1:] = rescale(queries[:, 1:], source, zoomed) - corners[queries[:, 0].astype(int)]
        queries[~inside(queries[:, 1:], (height, width), slack=2), 0] = -1
        visible = clip.visible & inside(xy, (height, width))
        return replace(clip, frames=frames, queries=queries, xy=xy, visible=visible)

    def _with_points(self, clip: Example, rng: np.random.Generator) -> Example:
        """Points whose own query is in view come first. Others are asked about where they are seen."""
        own = clip.queries[:, 0] >= 0
        seen = clip.weight * clip.visible
        is_marked = False if clip.marked is None else clip.marked.any(axis=0)
        order = np.argsort(rng.random(len(own)) - own - is_marked)
        points = order[(own | seen.any(0))[order]][: self.settings.points]
        preference = -np.arange(len(seen))[:, None] if self.spec.causal else seen * rng.random(seen.shape)
        times = np.where(seen > 0, preference, -np.inf).argmax(0)
        asked = np.column_stack([times, clip.xy[times, np.arange(len(own))]]).astype(np.float32)
        queries = np.where(own[:, None], clip.queries, asked)
        return replace(clip.labels_at(np.s_[:, points]), queries=queries[points])


def _at_times(clip: Example, times: range) -> Example:
    """Only these frames. A query in any other gets the time -1."""
    renumbered = np.full(len(clip.frames), -1)
    renumbered[times] = np.arange(len(times))
    queries = clip.queries.copy()
    queries[:, 0] = renumbered[queries[:, 0].astype(int)]
    kept = slice(times.start, times.stop, times.step)
    return replace(clip.labels_at(kept), frames=clip.frames[kept], queries=queries)


def _cut(frames: np.ndarray, zoomed: Size, corners: np.ndarray, window: Size) -> np.ndarray:
    """What `window` shows from `corners` (T, 2) of the frames resized to `zoomed`. Only that is computed."""
    scale = np.divide(frames.shape[1:3], zoomed)[::-1]
    views = np.empty((len(frames), *window, 3), np.uint8)
    for frame, view, corner in zip(frames, views, corners, strict=True):
        if scale.max() > _MAX_SHRINKING:
            resized = cv2.resize(frame, zoomed[::-1], interpolation=cv2.INTER_AREA)
            view[:] = resized[corner[1] : corner[1] + window[0], corner[0] : corner[0] + window[1]]
        else:
            to_frame = np.column_stack([np.diag(scale), (corner + 0.5) * scale - 0.5])
            cv2.warpAffine(frame, to_frame, window[::-1], view, _BILINEAR, cv2.BORDER_REPLICATE)
    return views


def mirrored(example: Example, rng: np.random.Generator, upright: bool, causal: bool) -> Example:
    """Flipped at random: in x, in time unless `causal`, and in y and about the diagonal unless `upright`."""
    frames, xy, queries = example.frames, example.xy.copy(), example.queries.copy()
    count, height, width, _ = frames.shape
    flip_x, flip_t, flip_y, transpose = (rng.random(4) < 0.5) & [True, not causal, not upright, not upright]
    for flip, axis, last in ((flip_x, 0, width - 1), (flip_y, 1, height - 1)):
        if flip:
            xy[..., axis], queries[:, 1 + axis] = last - xy[..., axis], last - queries[:, 1 + axis]
    if flip_x:  # NumPy would copy the pixels one at a time
        frames = cv2.flip(frames.reshape(-1, width, 3), 1).reshape(frames.shape)
    if flip_y:
        frames = frames[:, ::-1]
    if transpose and height == width:
        frames = np.stack([cv2.transpose(frame) for frame in frames])
        xy, queries = xy[..., ::-1], queries[:, [0, 2, 1]]
    example = replace(example, frames=frames, queries=queries, xy=xy)
    if not flip_t:
        return example
    queries[:, 0] = count - 1 - queries[:, 0]
    return replace(example.labels_at(np.s_[::-1]), frames=frames[::-1])


def erase(example: Example, rng: np.random.Generator) -> None:
    """Paint a flat rectangle on some frames without a query. Points under it are hidden, yet located."""
    frames, visible = example.frames, example.visible
    sides = np.array(frames.shape[2:0:-1])
    spared = np.isin(np.arange(len(frames)), example.queries[:, 0])
    for time in np.flatnonzero((rng.random(len(frames)) < _ERASED_FRAMES) & ~spared):
        extent = np.ceil(rng.uniform(*_ERASED_SIDE, 2) * sides).astype(int)
        low = rng.integers(sides - extent, endpoint=True)
        high = low + extent
        patch = frames[time, low[1] : high[1], low[0] : high[0]]
        patch[:] = cv2.mean(patch)[:3]
        visible[time] &= ~((example.xy[time] >= low - 0.5) & (example.xy[time] < high - 0.5)).all(-1)


def degrade(frames: np.ndarray, rng: np.random.Generator) -> None:
    """Give the frames another colour balance and tone curve, a flicker, and sometimes a varying blur."""
    levels = np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.uniform(-0.25, 0.25))
    balance = 255 * np.exp(rng.uniform(-0.2, 0.1) + rng.uniform(-0.08, 0.08, 3))
    flicker, blurred = rng.uniform(0, 0.06), rng.random() < _BLURRED_CLIPS
    for frame in frames:
        table = (levels * balance * np.exp(rng.normal(0, flicker))).round().clip(0, 255).astype(np.uint8)
        cv2.LUT(frame, table, frame)
        if blurred:
            cv2.GaussianBlur(frame, (0, 0), rng.uniform(0.1, 1.2), frame)
