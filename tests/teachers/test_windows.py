import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack.teachers.base import BaseTracker
from pseudotrack.teachers.windows import track_in_windows
from pseudotrack.tracks import TrackerInfo, VisibilityRule

SIZE = (10, 300)


class Oracle:
    """Point n is at (frame, n). Queried where it is hidden, it follows its occluder to x = -100."""

    def __init__(self, visible):
        self.visible, self.calls = visible, []

    def __call__(self, numbers, queries):
        self.calls.append(numbers)
        own, points = numbers[queries[:, 0].astype(int)], queries[:, 2].astype(int)
        assert (queries[:, 1] == own).all()
        right = self.visible[own, points]
        xy = np.stack(np.broadcast_arrays(np.where(right, numbers[:, None], -100), points), -1)
        xyz = np.concatenate([xy, xy[..., :1]], -1)
        return VisibilityRule().tracks(xy, self.visible[numbers][:, points] | ~right, xyz=xyz)


def queries_at(frames):
    return np.column_stack([frames, frames, np.arange(len(frames))]).astype(np.float32)


@given(st.integers(2, 90), st.integers(2, 40), st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_every_frame_is_answered_from_calls_that_fit(count, length, places):
    oracle = Oracle(np.ones((count, len(places)), bool))
    tracks = track_in_windows(
        oracle, count, SIZE, queries_at(np.round(np.array(places) * (count - 1))), length
    )

    assert tracks.valid.all()
    assert tracks.visible.all()
    assert (tracks.xy[..., 0] == np.arange(count)[:, None]).all()
    assert all(len(numbers) <= length for numbers in oracle.calls)


def test_a_point_hidden_for_several_windows_is_found_again_in_either_direction():
    visible = np.ones((200, 3), bool)
    visible[20:150, :2] = False
    oracle = Oracle(visible)
    tracks = track_in_windows(oracle, 200, SIZE, queries_at([3, 190, 100]), 32)

    assert (tracks.visible == visible).all()
    assert (tracks.xy[..., 0] == np.arange(200)[:, None]).all()
    assert (tracks.xyz[..., 2] == np.arange(200)[:, None])[visible].all()


def test_points_beyond_the_memory_are_given_up_and_say_so():
    visible = np.zeros((120, 8), bool)
    visible[np.arange(8), np.arange(8)] = visible[100:] = True
    tracks = track_in_windows(Oracle(visible), 120, SIZE, queries_at(np.arange(8)), 32)

    assert tracks.valid[-1].sum() == tracks.visible[-1].sum() == 4
    assert not (tracks.visible & ~visible).any()
    assert (tracks.xy[-1, ~tracks.valid[-1], 0] == 31).all()


def test_a_point_called_visible_outside_the_picture_is_not_queried_there():
    oracle = Oracle(np.ones((100, 1), bool))

    def track(numbers, queries):
        assert queries[0, 1] < 20
        return oracle(numbers, queries)

    assert track_in_windows(track, 100, (10, 20), queries_at([0]), 16).valid.all()


def test_queries_in_the_first_frame_cost_one_sweep():
    oracle = Oracle(np.ones((300, 2), bool))
    track_in_windows(oracle, 300, SIZE, queries_at([0, 0]), 64)

    assert sum(map(len, oracle.calls)) <= 300 * 64 / 56


def test_a_tracker_that_sets_max_frames_never_sees_more():
    class Limited(BaseTracker):
        info, max_frames = TrackerInfo("MIT"), 8

        def _track(self, frames, queries):
            assert 2 <= len(frames) <= 8
            return Oracle(np.ones((30, 2), bool))(frames[:, 0, 0, 0].astype(int), queries)

    frames = np.zeros((30, 4, 32, 3), np.uint8) + np.arange(30, dtype=np.uint8)[:, None, None, None]
    tracks = Limited().track(frames, queries_at([0, 17]))

    assert (tracks.xy[..., 0] == np.arange(30)[:, None]).all()
