"""One generated clip, with queries and their true tracks."""

from dataclasses import dataclass

import numpy as np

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
) -> Scene:
    """A clip of layered, deforming objects seen by a moving camera. Motion is in proportion to `size`.

    `span` is how many frames of ordinary video the clip covers (by default its own number): 8 frames with
    a span of 32 change as much as 32 do. `speed` scales all motion. `first_frame_share` of the queries are
    in frame 0, and the rest anywhere. A `clean` clip has no motion blur, shade, noise or compression.
    """
    step = 1.0 if span is None else (span - 1) / max(frames - 1, 1)
    times = (np.arange(frames) - (frames - 1) / 2) * step
    layers = Stage(rng, times, size, speed).layers()
    shutter = 0 if clean else 0.8 * rng.random() ** 2 / max(step, 1)
    video, owners = render(rng, layers, size, shutter)
    queries, owner = _choose_queries(rng, layers, video, owners, points, first_frame_share)
    if not clean:
        photograph(rng, video, times)

    xy = np.empty((frames, points, 2), np.float32)
    for number in np.unique(owner):
        xy[:, owner == number] = _follow(layers[number], queries[owner == number])
    xy[queries[:, 0].astype(int), np.arange(points)] = queries[:, 1:]
    pixels = np.rint(xy)
    inside = pixels.clip(0, (size[1] - 1, size[0] - 1)).astype(int)
    seen = owners[np.arange(frames)[:, None], inside[..., 1], inside[..., 0]]
    return Scene(video, xy, (seen == owner) & (pixels == inside).all(-1), queries)


def _choose_queries(
    rng: np.random.Generator,
    layers: list[Layer],
    video: np.ndarray,
    owners: np.ndarray,
    points: int,
    first_frame_share: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Queries and their layers. Like a person, prefer subjects, small parts and spots with some detail."""
    frames, height, width = owners.shape
    count = _CANDIDATES_PER_POINT * points
    t = rng.integers(frames, size=count) * (rng.random(count) >= first_frame_share)
    pixel = rng.integers((width, height), size=(count, 2))
    x, y = (pixel + _NEIGHBOURS[:, None]).clip(0, (width - 1, height - 1)).transpose(2, 0, 1)
    around = owners[t, y, x]  # (5, count)
    owner = around[0]
    weight = np.array([layer.interest for layer in layers])[owner] / np.sqrt(np.bincount(owner)[owner])
    weight *= 3 + np.minimum(np.ptp(video[t, y, x, 1], axis=0), 20)
    weight *= np.where((around == owner).all(0), 1, 0.05)  # a pixel on an outline shows two surfaces
    chosen = rng.permutation(np.argsort(rng.exponential(size=count) / weight)[:points])
    xy = pixel[chosen] + rng.uniform(-0.49, 0.49, (points, 2))
    return np.column_stack([t[chosen], xy]).astype(np.float32), owner[chosen]


def _follow(layer: Layer, queries: np.ndarray) -> np.ndarray:
    """Positions (T, N, 2) of the spots of a layer's skin that the queries point at."""
    t, x, y = queries.T.astype(np.float64)
    own = t.astype(int), np.arange(len(t))
    u, v = layer.body_to_skin(*layer.pixels_to_body(x[None], y[None]))
    return np.stack(layer.body_to_pixels(*layer.skin_to_body(u[own][None], v[own][None])), -1)
