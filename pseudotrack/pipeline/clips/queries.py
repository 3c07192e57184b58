"""The points of a clip that the teachers are asked about."""

import numpy as np

from pseudotrack import storage
from pseudotrack.configs.clips import QuerySettings
from pseudotrack.errors import BadVideo
from pseudotrack.media.video import open_video
from pseudotrack.pipeline.clips.curation import picture_area
from pseudotrack.pipeline.clips.samplers import SAMPLERS, ClipView, Sampler, moving, uniform
from pseudotrack.tracks import Size


def choose_queries(
    frames: np.ndarray, mask: np.ndarray | None, settings: QuerySettings, rng: np.random.Generator
) -> np.ndarray | None:
    """(N, 3) float32 as t, x, y, or None if there are too few. They keep to the mask and off black bars."""
    clip = ClipView(frames)
    allowed = picture_area(clip.grey)
    if mask is not None:
        allowed &= mask
    span = min(len(frames), int(len(frames) * settings.key_span) + 1)
    key_frames = rng.choice(span, min(settings.key_frames, span), replace=False)

    # Each stage adds points until the total is reached.
    stages: list[tuple[Sampler, int]] = [(SAMPLERS[settings.sampler], settings.count)]
    if settings.moving_share and clip.has_fixed_camera():
        stages.insert(0, (moving, round(settings.count * settings.moving_share)))
    queries = np.empty((0, 3), np.float32)
    for sampler, total in stages:
        queries = _extended(queries, total, sampler, clip, key_frames, allowed, rng)
    if settings.too_few == "top_up":
        halfway = (len(queries) + settings.count) // 2
        for sampler, total in ((moving, halfway), (uniform, settings.count)):
            queries = _extended(queries, total, sampler, clip, key_frames, allowed, rng)
        # A small mask may have fewer pixels than there are queries, so that they must share pixels.
        while allowed.any() and len(queries) < settings.count:
            more = _extended(
                queries[:0], settings.count - len(queries), uniform, clip, key_frames, allowed, rng
            )
            queries = np.concatenate([queries, more])
    return rng.permutation(queries) if len(queries) == settings.count else None


def _extended(
    queries: np.ndarray,
    total: int,
    sampler: Sampler,
    clip: ClipView,
    key_frames: np.ndarray,
    allowed: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Adds each key frame's best point, then each one's second best, and so on.

    No two share a pixel, even on different frames: on a still background they would be the same track.
    """
    missing = total - len(queries)
    if missing <= 0:
        return queries
    height, width = allowed.shape
    free = allowed.copy()
    free[_pixels(queries)] = False
    ranked = []
    for t in key_frames:
        xy = np.clip(sampler(clip, int(t), free, missing, rng), 0, [width - 1, height - 1])
        found = np.column_stack([np.full(len(xy), t), xy]).astype(np.float32)
        ranked.append(found[free[_pixels(found)]])
    ranks = np.concatenate([np.arange(len(found)) for found in ranked])
    candidates = np.concatenate(ranked)[np.argsort(ranks, kind="stable")]
    _, first = np.unique(np.ravel_multi_index(_pixels(candidates), allowed.shape), return_index=True)
    return np.concatenate([queries, candidates[np.sort(first)[:missing]]])


def _pixels(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, x, y = queries.round().astype(int).T
    return y, x


def read_mask(url: str, size: Size | None = None) -> np.ndarray:
    """An image of the frame's shape as (H, W) bool of this size: true in the brighter half of its values."""
    try:
        with open_video(url) as image:
            _, frame = next(image.frames(size))
            stretch = (image.size[1] / image.size[0]) / (frame.shape[1] / frame.shape[0])
        if abs(stretch - 1) > 0.05:
            raise BadVideo(f"{image.size[1]} x {image.size[0]} is not the shape of the upright video")
        brightness = frame.max(axis=2)
        if not brightness.any():
            raise BadVideo("it is all black, which allows no query")
    except BadVideo as error:
        raise BadVideo(f"bad mask: {storage.redact(url)}: {error}") from None
    return brightness > brightness.max() // 2
