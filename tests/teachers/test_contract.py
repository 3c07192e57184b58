"""What every registered tracker promises, checked on seeded weights at the smallest sizes."""

import cv2
import numpy as np
import pytest

from pseudotrack import Geometry, TrackerInfo, load_tracker
from pseudotrack.errors import UsageError
from pseudotrack.teachers.neural import NeuralTracker
from pseudotrack.teachers.registry import BUILT_IN
from tests.networks.cotracker.debug import debug_checkpoint
from tests.seeded import seeded_checkpoint

HEIGHT, WIDTH = 45, 70
# Name -> how to make its weights in a folder, and the options with which it costs least.
CHEAPEST = {
    "flow_warp": (None, {}),
    "lucas_kanade": (None, {}),
    "consensus": (None, {}),
    "tiny": (None, {"resolution": (48, 64)}),
    "small": (debug_checkpoint, {}),
    "cotracker3_offline": (debug_checkpoint, {}),
    "cotracker3_online": (debug_checkpoint, {}),
    "cotracker2": (debug_checkpoint, {}),
    "tapir": (seeded_checkpoint, {}),
    "bootstapir": (debug_checkpoint, {}),
    "tapnext": (
        lambda _, folder: seeded_checkpoint("tapnext_reduced", folder),
        {"size": "reduced", "resolution": (32, 48)},
    ),
    "alltracker": (lambda _, folder: seeded_checkpoint("alltracker_tiny", folder), {"resolution": (65, 65)}),
    "cowtracker": (
        lambda _, folder: seeded_checkpoint("cowtracker_reduced", folder),
        {"size": "reduced", "resolution": (112, 112)},
    ),
    "trackeverything": (seeded_checkpoint, {"resolution": (32, 32), "mode": "sparse"}),
}
NEED_WEIGHTS = [name for name, (make_weights, _) in CHEAPEST.items() if make_weights]


@pytest.fixture(scope="module", params=BUILT_IN)
def tracker(request, tmp_path_factory):
    """A tracker that is registered but not listed above fails here."""
    make_weights, options = CHEAPEST[request.param]
    weights = make_weights and make_weights(request.param, tmp_path_factory.mktemp("weights"))
    return load_tracker(request.param, weights, iterations=1, **options)


def clip(count, height=HEIGHT, width=WIDTH):
    noise = np.random.default_rng(0).integers(256, size=(height, width + count, 3), dtype=np.uint8)
    texture = cv2.blur(noise, (3, 3))
    return np.stack([texture[:, shift : shift + width] for shift in range(count)])


def checked_tracks(tracker, frames, queries):
    count, height, width, _ = frames.shape
    extra = {}
    if tracker.info.needs_geometry:
        intrinsics = [[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]]
        extra["geometry"] = Geometry(np.full((count, height, width), 2.0), intrinsics, np.eye(4))

    tracks = tracker.track(frames, queries, **extra)

    queries = np.float32(queries)
    shape, time = (count, len(queries)), np.arange(count)[:, None]
    assert (tracks.xy.shape, tracks.xy.dtype) == ((*shape, 2), np.float32)
    assert np.isfinite(tracks.xy).all()
    for probability in (tracks.visibility, tracks.confidence):
        assert (probability.shape, probability.dtype) == (shape, np.float32)
        assert ((probability >= 0) & (probability <= 1)).all()
    for verdict in (tracks.visible, tracks.valid):
        assert (verdict.shape, verdict.dtype) == (shape, bool)
    # A dataset stores the probabilities alone, so the declared rule must give the verdict back.
    reread = tracker.info.rule.tracks(tracks.xy, tracks.visibility, tracks.confidence, tracks.valid)
    np.testing.assert_array_equal(tracks.visible, reread.visible)
    np.testing.assert_array_equal(tracks.valid, (time >= queries[:, 0]) | tracker.info.tracks_backwards)
    own = queries[:, 0].astype(int), np.arange(len(queries))
    np.testing.assert_array_equal(tracks.xy[own], queries[:, 1:])
    assert tracks.visible[own].all()
    return tracks


def test_it_declares_its_terms_and_its_weights(tracker):
    assert isinstance(tracker.info, TrackerInfo)
    assert tracker.info.licence
    assert tracker.info.commercial_use != ("NC" in tracker.info.licence)
    assert not isinstance(tracker, NeuralTracker) or tracker.weights_path.is_file()


def test_queries_in_any_frame_and_on_the_border_of_wide_frames(tracker):
    corners = [[0, 0, 0], [0, WIDTH - 1, HEIGHT - 1], [2, -0.5, HEIGHT - 0.5], [2, WIDTH - 0.5, -0.5]]
    checked_tracks(tracker, clip(3), [[1, 60.25, 20.5], [1, 60.25, 20.5], *corners])


def test_one_point_in_two_tall_frames_gives_one_answer_however_the_arrays_are_held(tracker):
    frames, queries = clip(2, WIDTH, HEIGHT), np.float32([[0, 20.5, 60.25]])
    reversed_view = frames[::-1].copy()[::-1]
    reversed_view.flags.writeable = False  # as in Ray's object store

    first = checked_tracks(tracker, frames, queries)
    second = checked_tracks(tracker, reversed_view, queries.tolist())

    np.testing.assert_array_equal(first.xy, second.xy)
    np.testing.assert_array_equal(frames, reversed_view)
    assert queries.tolist() == [[0, 20.5, 60.25]]


def test_one_frame(tracker):
    checked_tracks(tracker, clip(1), [[0, 3, 4], [0, 60, 40]])


def test_no_points(tracker):
    checked_tracks(tracker, clip(2), np.empty((0, 3)))


def test_bad_arguments_are_refused(tracker):
    frames = clip(2)
    for bad_frames in (frames[0], frames[:0], frames / 255, frames[..., :1], frames.transpose(0, 3, 1, 2)):
        with pytest.raises(UsageError, match="frames must be"):
            tracker.track(bad_frames, [[0, 1, 1]])
    for bad_shape in ([0, 1, 1], [[1, 1]]):
        with pytest.raises(UsageError, match="queries must be"):
            tracker.track(frames, bad_shape)
    for outside in ([2, 1, 1], [-1, 1, 1], [0.5, 1, 1], [0, 20, 60], [0, -5, 1], [0, np.nan, 1]):
        with pytest.raises(UsageError, match=r"Query 1 .* is not in the video"):
            tracker.track(frames, [[0, 1, 1], outside])


@pytest.mark.parametrize("name", BUILT_IN)
def test_unknown_options_are_refused(name):
    with pytest.raises(UsageError, match="no option 'itterations'"):
        load_tracker(name, itterations=2)


@pytest.mark.parametrize("name", NEED_WEIGHTS)
def test_wrong_options_are_refused_before_weights_are_looked_for(name, tmp_path):
    wrong = {"iterations": 0, "resolution": "huge", "precision": "half", "device": "gpu"}
    for option, value in wrong.items():
        with pytest.raises(UsageError, match=f"^(Unknown )?{option}"):
            load_tracker(name, tmp_path / "absent.pth", **{option: value})


@pytest.mark.parametrize("name", NEED_WEIGHTS)
def test_no_network_runs_without_its_weights(name, tmp_path):
    with pytest.raises(UsageError, match=r"absent\.pth \(not found\).*`weights`"):
        load_tracker(name, tmp_path / "absent.pth")
