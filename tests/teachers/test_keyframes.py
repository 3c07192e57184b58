"""Tracks pass through their keyframes, and between two follow the direction that arrives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pseudotrack
from pseudotrack.errors import UsageError
from pseudotrack.teachers.keyframes.suggestions import frames_to_mark
from pseudotrack.tracks import TrackerInfo

SIZE = (256, 256)


def stamped(count):
    """Frames that hold only their number, and take no memory."""
    numbers = np.arange(count)
    colours = np.column_stack([numbers % 256, numbers // 256, 0 * numbers]).astype(np.uint8)
    return np.broadcast_to(colours[:, None, None], (count, *SIZE, 3))


def truth(t):
    return np.stack([100 + 40 * np.sin(t / 5), 120 + 0 * t], axis=-1)


class Scripted:
    """Follows `truth`, but drifts, and slips off the point when it passes one frame forwards in time."""

    def __init__(self, slips_at=np.inf, drift=0.0, backwards=True, max_frames=None):
        self.info = TrackerInfo("MIT", tracks_backwards=backwards, max_frames=max_frames)
        self.slips_at, self.drift, self.calls = slips_at, drift, []

    def track(self, frames, queries):
        self.calls.append(len(frames))
        t, own = (frames[:, 0, 0].astype(int) @ (1, 256, 0))[:, None], queries[:, 0].astype(int)
        xy = truth(t) + queries[:, 1:] - truth(t[own, 0])
        xy[..., 1] += self.drift * np.abs(t - t[own, 0]) + 50 * (
            (t >= self.slips_at) & (t[own, 0] < self.slips_at)
        )
        valid = self.info.tracks_backwards | (np.arange(len(t))[:, None] >= own)
        return self.info.rule.tracks(xy * valid[..., None], np.full(valid.shape, 0.9), valid=valid)


def marked(count, *keys):
    keyframes = np.full((count, len(keys), 2), np.nan)
    for point, frames in enumerate(keys):
        keyframes[list(frames), point] = truth(np.array(list(frames), int))
    return keyframes


def error(tracks):
    return np.linalg.norm(tracks.xy - truth(np.arange(len(tracks.xy)))[:, None], axis=-1)


@given(
    st.lists(st.sets(st.integers(0, 29), max_size=5), max_size=3), st.booleans(), st.sampled_from([None, 8])
)
def test_any_keyframes_give_whole_tracks_through_them(keys, backwards, max_frames):
    keyframes, tracker = marked(30, *keys), Scripted(backwards=backwards, max_frames=max_frames)
    tracks = pseudotrack.propagate(tracker, stamped(30), keyframes)

    known, has_key = np.isfinite(keyframes[..., 0]), [bool(each) for each in keys]
    np.testing.assert_array_equal(tracks.xy[known], keyframes[known].astype(np.float32))
    assert (tracks.valid == has_key).all() and (tracks.visible == has_key).all()
    assert (error(tracks)[tracks.valid] < 1e-3).all() and (tracks.confidence[known] == 1).all()
    assert max(tracker.calls, default=0) <= (max_frames or 30)


def test_the_direction_that_misses_is_not_believed_and_lowers_the_confidence():
    sound, slipped = (pseudotrack.propagate(Scripted(at), stamped(26), marked(26, [0, 25])) for at in (99, 6))
    assert error(slipped).max() < 2  # a blend by distance is 38 off in frame 6
    assert slipped.confidence[12] < 0.5 < 0.99 < sound.confidence[12]


def test_slow_drift_is_taken_out():
    tracks = pseudotrack.propagate(Scripted(drift=0.06), stamped(26), marked(26, [0, 25]))
    assert error(tracks).max() < 0.2  # both directions are 0.75 off in the middle


def test_a_point_is_hidden_where_the_user_says_and_is_not_tracked_from_there():
    keyframes, hidden = marked(12, [0, 11]), np.isin(np.arange(12), (4, 7))[:, None]
    keyframes[7] = 5
    tracks = pseudotrack.propagate(Scripted(), stamped(12), keyframes, hidden)
    assert (tracks.visible == ~hidden).all() and tracks.xy[7].tolist() == [[5, 5]]
    assert np.delete(error(tracks), 7).max() < 1e-3


def test_work_follows_the_length_however_the_points_are_marked():
    rng, tracker = np.random.default_rng(0), Scripted()
    pseudotrack.propagate(
        tracker, stamped(300), marked(300, *(range(n, 300, 25) for n in rng.permutation(20)))
    )
    assert sum(tracker.calls) < 4 * 300 and max(tracker.calls) < 40


@pytest.mark.parametrize(
    ("keyframes", "message"),
    [(np.zeros((4, 1, 2)), "T = 5"), (np.full((5, 1, 2), 300), "256 wide"), ([[[1, np.nan]]] * 5, "y=nan")],
)
def test_bad_keyframes_are_named(keyframes, message):
    with pytest.raises(UsageError, match=message):
        pseudotrack.propagate(Scripted(), stamped(5), keyframes)


@pytest.mark.parametrize("count", [100, 2000])
def test_frames_are_suggested_where_things_happen(count):
    t = np.arange(count)[:, None]
    xy = truth(np.clip(t, 0.6 * count, 0.8 * count))
    tracks = Scripted().info.rule.tracks(xy, np.ones((count, 1)))
    chosen = np.array(frames_to_mark(tracks, np.isin(t, (0, count // 2, count - 1)), SIZE, 4)) / count
    assert len(chosen) == 4 and (chosen > 0.55).sum() >= 3
    assert frames_to_mark(tracks, t != 7, SIZE, 4) == [7]
