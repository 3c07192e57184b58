"""Changes that make a clip new or harder, and that its labels follow exactly."""

from dataclasses import replace

import cv2
import numpy as np

from pseudotrack.student.data.loader import Example

_ERASED_FRAMES = 0.2
_ERASED_SIDE = (0.05, 0.3)  # of the frame's
_BLURRED_CLIPS = 0.25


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
