"""One generated clip, with queries and their true tracks."""

from dataclasses import dataclass

import numpy as np

from pseudotrack.scenes.arena import Arena
from pseudotrack.scenes.layer import Layer
from pseudotrack.scenes.rendering import photograph, render
from pseudotrack.scenes.staging import Stage
from pseudotrack.tracks import Size

_CANDIDATES_PER_POINT = 12
_NEIGHBOURS = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])


@dataclass(frozen=True)
class Scene:
    frames: np.ndarray  # (T, H, W, 3) uint8 RGB
    xy: np.ndarray  # (T, N, 2) float32, also where the point is hidden or out of view
    visible: np.ndarray  # (T, N) bool
    queries: np.ndarray  # (N, 3) float32 as t, x, y, each at a frame where its point is visible


def generate_scene(
    rng: np.random.Generator,
    frames: int,
    size: Size,
    points: int,
    *,
    span: float | None = None,
    speed: float = 1,
    first_frame_share: float = 0.5,
    clean: bool = False,
    arena_share: float = 0,
    wear: float = 0,
) -> Scene:
    """A clip of layered, deforming objects seen by a moving camera. Motion is in proportion to `size`.

    `span` is how many frames of ordinary video the clip covers (by default its own number): 8 frames with
    a span of 32 change as much as 32 do. `speed` scales all motion. `first_frame_share` of the queries are
    in frame 0, and the rest anywhere. A `clean` clip has no motion blur, shade, noise or compression.
    `arena_share` is the chance of small animals on a plain floor instead. With `wear`, up to 1, surfaces
    change their look as time passes.
    """
    step = 1.0 if span is None else (span - 1) / max(frames - 1, 1)
    times = (np.arange(frames) - (frames - 1) / 2) * step
    stage = (Arena if arena_share and rng.random() < arena_share else Stage)(rng, times, size, speed)
    layers = [stage.worn(layer, wear) if wear else layer for layer in stage.layers()]
    shutter = 0 if clean else 0.8 * rng.random() ** 2 / max(step, 1)
    video, owners = render(rng, layers, size, shutter)
    queries, owner = _choose_queries(rng, layers, video, owners, points, first_frame_share, stage.aimed_share)
    if not clean:
        photograph(rng, video, times)

    xy = np.empty((frames, points, 2), np.float32)
    for number in np.unique(owner):
        xy[:, owner == number] = _follow(layers[number], queries[owner == number])
    xy[queries[:, 0].astype(int), np.arange(points)] = queries[:, 1:]
    pixels = np.rint(xy)
    inside = pixels.clip(0, (size[1] - 1, size[0] - 1)).astype(int)
    seen = owners[np.arange(frames)[:, None], inside[..., 1], inside[..., 0]]
    # A point on a thin part may fall on a pixel that shows what lies behind. Only turning skin hides itself.
    flat = np.array([layer.turn is None for layer in layers])[owner]
    uncovered = (seen == owner) | ((seen < owner) & flat)
    return Scene(video, xy, uncovered & (pixels == inside).all(-1), queries)


def _choose_queries(
    rng: np.random.Generator,
    layers: list[Layer],
    video: np.ndarray,
    owners: np.ndarray,
    points: int,
    first_frame_share: float,
    aimed_share: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Queries and their layers. Like a person, prefer subjects, small parts and spots with some detail."""
    frames, height, width = owners.shape
    count = _CANDIDATES_PER_POINT * points
    t = rng.integers(frames, size=count) * (rng.random(count) >= first_frame_share)
    pixel = rng.integers((width, height), size=(count, 2))
    aimed = int(aimed_share * count)
    if aimed:
        pixel[:aimed] = np.rint(_on_parts(rng, layers, t[:aimed])).clip(0, (width - 1, height - 1))
    x, y = (pixel + _NEIGHBOURS[:, None]).clip(0, (width - 1, height - 1)).transpose(2, 0, 1)
    around = owners[t, y, x]  # (5, count)
    owner = around[0]
    weight = np.array([layer.interest for layer in layers])[owner] / np.sqrt(np.bincount(owner)[owner])
    weight *= 3 + np.minimum(np.ptp(video[t, y, x, 1], axis=0), 20)
    on_outline = (around != owner).any(0)  # such a pixel shows two surfaces
    on_outline[:aimed] = (around[:, :aimed] > owner[:aimed]).any(0)  # at a tip, the part in front is meant
    weight *= np.where(on_outline, 0.05, 1)
    chosen = rng.permutation(np.argsort(rng.exponential(size=count) / weight)[:points])
    xy = pixel[chosen] + rng.uniform(-0.49, 0.49, (points, 2))
    return np.column_stack([t[chosen], xy]).astype(np.float32), owner[chosen]


def _on_parts(rng: np.random.Generator, layers: list[Layer], t: np.ndarray) -> np.ndarray:
    """A position (N, 2) in each of the frames `t`, on a part that is drawn by its interest."""
    interest = np.array([layer.interest * (layer.shape is not None) for layer in layers])
    parts = rng.choice(len(layers), len(t), p=interest / interest.sum())
    along = np.where(
        rng.random(len(t)) < 0.5, rng.uniform(0.75, 0.92, len(t)), rng.uniform(-0.9, 0.9, len(t))
    )
    across = rng.uniform(-1, 1, len(t)) * (0.9 - np.abs(along)) * (rng.random(len(t)) < 0.6)
    xy = np.empty((len(t), 2))
    for part in np.unique(parts):
        own = parts == part
        paths = np.stack(layers[part].body_to_pixels(along[own][None], across[own][None]), -1)
        xy[own] = paths[t[own], np.arange(own.sum())]
    return xy


def _follow(layer: Layer, queries: np.ndarray) -> np.ndarray:
    """Positions (T, N, 2) of the spots of a layer's skin that the queries point at."""
    t, x, y = queries.T.astype(np.float64)
    own = t.astype(int), np.arange(len(t))
    u, v = layer.body_to_skin(*layer.pixels_to_body(x[None], y[None]))
    return np.stack(layer.body_to_pixels(*layer.skin_to_body(u[own][None], v[own][None])), -1)
