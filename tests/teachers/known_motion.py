"""A zoom whose every track is known, for oracles that stand in for a network.

Motion that differs from place to place and between the axes is what shows up a half-pixel or axis slip.
"""

import numpy as np

SIZE = (60, 100)


def numbered_frames(count):
    """Every pixel of frame t has the value t."""
    return np.arange(count, dtype=np.uint8)[:, None, None, None] * np.ones((*SIZE, 3), np.uint8)


def moved(xy, start, end):
    """Where positions (..., 2) of frame `start` are in frame `end`, in the clip's pixels."""
    centre, zoom = np.array([31.0, 22.0]), np.array([1.1, 0.93])
    return centre + (xy - centre) * zoom ** np.expand_dims(end - start, -1)


def random_queries(count, points=30):
    rng = np.random.default_rng(0)
    return np.column_stack([rng.integers(count, size=points), rng.uniform(1, [98, 58], (points, 2))])


def true_tracks(queries, count):
    return moved(queries[:, 1:], queries[:, 0], np.arange(count)[:, None])
