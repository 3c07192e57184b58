import numpy as np

from pseudotrack.media.drawing import overlay
from pseudotrack.tracks import VisibilityRule


def test_visible_points_get_a_dot_and_a_trail_that_stops_at_an_occlusion():
    xy = np.array([[[10 + 10 * t, 20], [10 + 10 * t, 50], [np.nan, 1e12]] for t in range(6)])
    visibility = np.ones((6, 3))
    visibility[2, 0] = visibility[5, 1] = 0
    frames = np.zeros((6, 64, 80, 3), np.uint8)
    queries = np.array([[0, 10, 20], [0, 10, 50], [0, 5, 5]], np.float32)

    *_, last = overlay(frames, VisibilityRule().tracks(xy, visibility), queries)

    rows, columns = np.nonzero(last.max(-1) > 60)
    assert not frames.any()
    assert abs(rows.mean() - 20) < 0.3
    assert 38 <= columns.min() <= 40
    assert 61 <= columns.max() <= 63
