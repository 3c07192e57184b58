"""The clips around the frames that a user has marked. They are not curated: the user has seen them."""

from collections.abc import Iterator

import numpy as np

from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.keys import FIRST_MARKED_CLIP, sample_key
from pseudotrack.dataset.sample import Placement, Sample
from pseudotrack.errors import BadVideo
from pseudotrack.evaluation.marks import Marks
from pseudotrack.media.video import MAX_BYTES, Video
from pseudotrack.pipeline.clips import framing
from pseudotrack.pipeline.clips.queries import choose_queries, read_mask
from pseudotrack.pipeline.source import Source
from pseudotrack.seeds import generator
from pseudotrack.tracks import Size, inside, rescale

_MAX_CLIPS = 64  # of one video
_MAX_STEP = 2  # a clip takes every second frame at most, in order to reach the next keyframe


def cut_marked(video: Video, source: Source, marks: Marks, recipe: Recipe) -> Iterator[Sample]:
    """Their last queries are the marked points. A clip that cannot be decoded is passed over."""
    settings, keys = recipe.clips, np.unique(marks.frame[marks.visible])
    spans = list(clip_frames(keys, settings.frames, max(keys[-1] + 1, round(video.duration * video.fps))))
    most = min(_MAX_CLIPS, MAX_BYTES // 4 // (settings.frames * settings.height * settings.width * 3))
    mask_url = source.mask or recipe.queries.mask
    for number in np.unique(np.linspace(0, len(spans) - 1, most).round().astype(int)).tolist():
        rng, numbers = generator(recipe.seed, video.signature, "marked", number), spans[number]
        resized, crop = framing.draw_sizes(video.size, settings, rng)
        xy, visible, labelled = (
            each[numbers - numbers[0]] for each in marks.dense(numbers[0], np.ptp(numbers) + 1)
        )
        xy = rescale(xy, video.size, resized)
        left, top = corner = _corner(xy[visible], resized, crop, rng)
        window = np.s_[top : top + crop[0], left : left + crop[1]]
        try:
            times, frames = _decoded(video, numbers, resized, window)
        except BadVideo:
            continue
        xy, visible, labelled = xy[: len(times)] - corner, visible[: len(times)], labelled[: len(times)]
        seen = visible & inside(xy, crop)
        points = rng.permutation(np.flatnonzero(seen.any(axis=0)))[: recipe.queries.count]
        mask = read_mask(mask_url, resized)[window] if mask_url else None
        queries = (
            choose_queries(frames, mask, recipe.queries, rng) if len(times) > 1 and len(points) else None
        )
        if queries is None:
            continue
        keyframes, hidden = (
            np.full((len(times), len(queries), 2), np.nan, np.float32),
            np.zeros((len(times), len(queries)), bool),
        )
        own, first = np.s_[-len(points) :], seen[:, points].argmax(axis=0)
        keyframes[:, own] = np.where(seen[..., None], xy, np.nan)[:, points]
        hidden[:, own] = (labelled & ~seen)[:, points]
        queries[own] = np.column_stack([first, xy[first, points]])
        key = sample_key(source.name, source.version, video.signature, FIRST_MARKED_CLIP + number)
        placement = Placement(video.size, resized, int(top), int(left))
        yield Sample(key, source.name, frames, times, placement, queries, keyframes=keyframes, hidden=hidden)


def clip_frames(keys: np.ndarray, length: int, count: int) -> Iterator[np.ndarray]:
    """The frames of clips that hold these keyframes and, where they can, run from one to another."""
    covered = -1
    for place, key in enumerate(keys.tolist()):
        if key < covered:
            continue
        ahead = keys[place : np.searchsorted(keys, key + _MAX_STEP * (length - 1), side="right")]
        if key == covered and len(ahead) == 1:
            continue
        covered = int(ahead[min(np.searchsorted(ahead, key + length - 1), len(ahead) - 1)])
        if covered - key < length:
            start = max(0, min(key - (length - 1 - covered + key) // 2, count - length))
            yield np.arange(start, min(start + length, count))
            continue
        numbers = np.linspace(key, covered, length).round().astype(int)
        for between in ahead[1:][ahead[1:] < covered] if length > 2 else ():
            numbers[1 + np.abs(numbers[1:-1] - between).argmin()] = between
        yield numbers


def _corner(xy: np.ndarray, resized: Size, crop: Size, rng: np.random.Generator) -> np.ndarray:
    """The crop's left and top. It is centred on all of the marks (R, 2) if they fit, and else on one."""
    sides = np.array(crop[::-1])
    centre = np.where(np.ptp(xy, axis=0) < sides - 2, (xy.min(axis=0) + xy.max(axis=0)) / 2, rng.choice(xy))
    return np.rint(centre - sides / 2).astype(int).clip(0, resized[::-1] - sides)


def _decoded(
    video: Video, numbers: np.ndarray, size: Size, window: tuple[slice, slice]
) -> tuple[np.ndarray, np.ndarray]:
    """The times and crops of these frames, as far as the video goes."""
    part = video.sliced(int(numbers[0]), int(numbers[-1]) + 1)
    kept = [
        (part.origin - video.origin + seconds, frame[window].copy())
        for number, (seconds, frame) in enumerate(part.frames(size), numbers[0])
        if number in numbers
    ]
    times, frames = zip(*kept, strict=True)
    return np.array(times), np.stack(frames)
