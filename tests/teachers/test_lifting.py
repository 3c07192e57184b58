import numpy as np
import pytest

from pseudotrack.errors import UsageError
from pseudotrack.geometry import Geometry
from pseudotrack.teachers.lifting import lift, track_with_geometry
from pseudotrack.tracks import TrackerInfo, VisibilityRule

K = [[50, 0, 20], [0, 50, 20], [0, 0, 1]]
pytestmark = pytest.mark.filterwarnings("error")


def box_before_a_wall(frames):
    """Columns up to 19 are at depth 2, and the rest at 5."""
    return np.tile(np.where(np.arange(40) < 20, 2.0, 5.0), (frames, 40, 1))


def lifted(depth, x, query_frame=0, visible=None):
    """One track along row 20 under a still camera."""
    xy = np.stack([x, np.full(len(x), 20)], -1)[:, None]
    tracks = VisibilityRule().tracks(xy, np.ones((len(x), 1)) if visible is None else np.c_[visible])
    return lift(tracks, np.array([[query_frame, *xy[query_frame, 0]]]), Geometry(depth, K, np.eye(4)))


def assert_depths(tracks, expected):
    np.testing.assert_allclose(tracks.xyz[:, 0, 2], expected, rtol=1e-5)


def test_a_slope_is_read_exactly_between_pixels():
    depth = np.tile(1 / (0.3 + 0.01 * np.arange(40)), (3, 40, 1))
    x = np.array([10.25, 11.5, 12.9])
    assert_depths(lifted(depth, x), 1 / (0.3 + 0.01 * x))


@pytest.mark.parametrize(("query_frame", "surface"), [(0, 2), (3, 5)])
def test_a_track_that_jitters_across_an_edge_keeps_the_surface_of_its_query(query_frame, surface):
    tracks = lifted(box_before_a_wall(5), [19.2, 19.6, 18.7, 20.4, 19.4], query_frame)
    assert_depths(tracks, surface)


def test_a_track_that_slides_off_its_surface_has_no_depth_until_it_returns():
    assert_depths(lifted(box_before_a_wall(5), [18, 24, 30, 38, 17]), [2, np.nan, np.nan, np.nan, 2])


def test_a_surface_that_approaches_quickly_is_followed():
    depth = np.ones((3, 40, 40)) * np.array([4, 2, 1])[:, None, None]
    assert_depths(lifted(depth, [9, 9, 9]), [4, 2, 1])


def test_hidden_points_and_those_out_of_view_have_no_depth():
    tracks = lifted(box_before_a_wall(5), [25, 10, 25, 70, np.nan], visible=[1, 0, 1, 1, 1])
    assert_depths(tracks, [5, np.nan, 5, np.nan, np.nan])
    assert np.isnan(tracks.xyz[1]).all()


def test_small_holes_are_bridged_and_large_ones_are_not():
    depth = box_before_a_wall(3)
    depth[1, 19:22, 9:12] = depth[2, 15:25, 5:15] = 0
    assert_depths(lifted(depth, [10, 10, 10]), [2, 2, np.nan])


def test_a_hole_between_two_surfaces_is_settled_only_by_history():
    depth = box_before_a_wall(2)
    depth[1, :, 20] = 0
    assert_depths(lifted(depth, [19, 20], query_frame=0), [2, 2])
    assert_depths(lifted(depth, [19, 20], query_frame=1), [2, np.nan])


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize(("x", "moves"), [([5, 5.3, 4.8, 5, 9, 5], False), ([5, 6, 7, 8, 9, 10], True)])
def test_only_steady_motion_is_dynamic_in_any_unit(unit, x, moves):
    assert lifted(box_before_a_wall(6) * unit, x).dynamic.tolist() == [[moves]] * 6


class StandStill:
    info = TrackerInfo("MIT")

    def track(self, frames, queries):
        xy = np.tile(queries[:, 1:], (len(frames), 1, 1))
        return VisibilityRule().tracks(xy, np.ones(xy.shape[:2]))


def test_a_tracker_that_knows_nothing_of_geometry_is_lifted():
    frames, queries = np.zeros((2, 40, 40, 3), np.uint8), np.array([[1, 30, 10]], np.float32)
    geometry = Geometry(box_before_a_wall(2), K, np.eye(4))
    tracks = track_with_geometry(StandStill(), frames, queries, geometry)
    np.testing.assert_allclose(tracks.xyz, [[[1, -1, 5]]] * 2, rtol=1e-6)
    assert track_with_geometry(StandStill(), frames, queries[:0], geometry).xyz.shape == (2, 0, 3)
    with pytest.raises(UsageError, match="2 frames, but the video has 1"):
        track_with_geometry(StandStill(), frames[:1], queries, geometry)


def test_a_tracker_with_positions_of_its_own_need_not_say_what_is_dynamic():
    xyz = np.float32([[[0, 0, 2], [t, 0, 2]] for t in range(3)])
    answer = VisibilityRule().tracks(np.zeros((3, 2, 2)), np.ones((3, 2)), xyz=xyz)
    tracker = StandStill()
    tracker.track = lambda frames, queries, geometry: answer
    geometry = Geometry(box_before_a_wall(3), K, np.eye(4))
    tracks = track_with_geometry(tracker, np.zeros((3, 40, 40, 3), np.uint8), np.zeros((2, 3)), geometry)
    assert tracks.xyz is xyz and tracks.dynamic.tolist() == [[False, True]] * 3
