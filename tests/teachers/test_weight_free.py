"""What `flow_warp` and `lucas_kanade` both promise, and what only `flow_warp` can do."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from pseudotrack import load_tracker
from pseudotrack.teachers.flow_warp.tracker import FlowWarp
from pseudotrack.teachers.lucas_kanade import LucasKanade
from tests.teachers.motion import errors, moving, queries_at, texture

both = pytest.mark.parametrize("tracker", [FlowWarp(), LucasKanade()], ids=["flow_warp", "lucas_kanade"])


@both
def test_points_are_followed_both_ways_in_time(tracker):
    frames, xy = moving(9)
    tracks = tracker.track(frames, queries_at(xy, np.arange(9)))
    assert errors(tracks, xy).max() < 0.5
    assert tracks.visible.all() and tracks.confidence.min() > 0.8


@pytest.mark.parametrize("name", ["flow_warp", "lucas_kanade"])
def test_a_strip_wider_than_opencv_can_sample(name):
    frames = np.stack([texture(0, (32, 64))] * 2)[:, :4].repeat(520, axis=2)
    tracks = load_tracker(name).track(frames, np.array([[0, 33_000, 2]]))
    assert np.abs(tracks.xy[1, 0] - [33_000, 2]).max() < 1


@both
def test_a_resize_keeps_the_pixel_convention(tracker):
    frames, xy = moving(4, shift=(5, 3), size=(200, 240))
    tracks = type(tracker)(resolution=(80, 128)).track(frames, queries_at(xy, 0))
    assert errors(tracks, xy).mean() < 0.3


@both
def test_a_covered_point_and_one_that_leaves_are_not_visible(tracker):
    frames, xy = moving(8, shift=(3, 0))
    frames[5:, 20:76, 40:110] = texture(1)[:56, :70]
    tracks = tracker.track(frames, np.float32([[0, *xy[0, 4]], [0, 120, 10], [0, 15, 10]]))
    assert tracks.visible[:2].all()
    assert tracks.visible[5:].tolist() == [[False, False, True]] * 3


@both
def test_threads_and_other_queries_change_nothing(tracker):
    frames, xy = moving(6, turn=2, size=(144, 192))
    frames[3:, 40:90, 60:100] = 30
    crowd = np.random.default_rng(0).uniform(0, (5, 191, 143), (520, 3)).round()
    queries, threads = queries_at(xy, 1), cv2.getNumThreads()
    try:
        cv2.setNumThreads(1)
        alone = tracker.track(frames, queries)
        cv2.setNumThreads(4)
        among_others = tracker.track(frames, np.concatenate([queries, crowd]))[:, : len(queries)]
    finally:
        cv2.setNumThreads(threads)
    np.testing.assert_equal(vars(alone), vars(among_others))


@both
@pytest.mark.parametrize("size", [(1, 1), (5, 900), (3000, 20), (33, 47)])
def test_any_frame_size_and_blank_frames_give_finite_answers(tracker, size):
    frames = np.random.default_rng(0).integers(256, size=(6, *size, 3), dtype=np.uint8)
    frames[3:] = 0
    tracks = tracker.track(frames, np.float32([[0, 0, 0], [5, size[1] - 1, size[0] - 1]]))
    assert all(np.isfinite(array).all() for array in (tracks.xy, tracks.visibility, tracks.confidence))


def test_flow_warp_does_not_drift_while_the_view_turns_and_zooms():
    frames, xy = moving(40, shift=(0.2, 0.1), turn=1.5, zoom=1.01)
    assert errors(FlowWarp().track(frames, queries_at(xy, 0)), xy)[-1].max() < 0.4


@pytest.mark.parametrize(("hidden", "shift"), [(3, (2, 1)), (20, (0.3, 0))])
def test_flow_warp_finds_points_again_after_an_occlusion(hidden, shift):
    frames, xy = moving(hidden + 6, shift)
    for t in range(3, 3 + hidden):
        frames[t] = texture(1)[:96, 4 * t : 4 * t + 128]
    tracks = FlowWarp().track(frames, queries_at(xy, 0))
    assert tracks.visible[3 : 3 + hidden].mean() < 0.15
    assert tracks.visible[-2:].all() and errors(tracks, xy)[-2:].max() < 0.5


def test_flow_warp_keeps_up_with_a_small_fast_object():
    frames, _ = moving(7, shift=(-1, 0))
    for t, frame in enumerate(frames):
        frame[40:53, 10 + 15 * t : 23 + 15 * t] = texture(2)[:13, :13] // (1, 3, 3)
    tracks = FlowWarp().track(frames, np.float32([[0, 16, 46]]))
    assert errors(tracks[:, 0], np.float32([[16 + 15 * t, 46] for t in range(7)])).max() < 1.5


def test_none_of_this_imports_torch():
    modules = ", ".join(f"pseudotrack.teachers.{name}" for name in ("flow_warp", "lucas_kanade", "consensus"))
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True
    )
