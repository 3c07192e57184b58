import itertools
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch

from pseudotrack.errors import UsageError
from pseudotrack.networks.prediction import Prediction, Window
from pseudotrack.teachers import student
from pseudotrack.teachers.registry import load_tracker
from tests.networks.cotracker.debug import debug_checkpoint
from tests.stored.test_stored import FORMAT_1

NAMES = ["tiny", "cotracker3_offline", "cotracker3_online", "cotracker2", "tapir"]


@pytest.fixture
def debug_tracker(tmp_path):
    return lambda name, **options: load_tracker(
        name, debug_checkpoint(name, tmp_path), precision="float32", **options
    )


def noise(count):
    return np.random.default_rng(0).integers(256, size=(count, 40, 56, 3), dtype=np.uint8)


def blob_video(path, size):
    y, x = np.mgrid[: size[0], : size[1]]
    blobs = np.exp(-((x - path[:, 0, None, None]) ** 2 + (y - path[:, 1, None, None]) ** 2) / 32)
    return np.rint(255 * blobs[..., None].repeat(3, -1)).astype(np.uint8)


def blob_oracle(levels, queries, iterations):
    """Moves every query as the blob's centroid moves, and scales its offset from the blob by 1.5."""
    mass = levels[0][0, ..., 0].double()
    centres = [(mass.sum(axis) @ torch.arange(mass.shape[3 - axis]).double()) for axis in (1, 2)]
    centre = (torch.stack(centres, -1) / mass.sum((1, 2))[:, None]).float()
    xy = centre[:, None] + 1.5 * (
        queries[0, :, 1:] - centre[queries[0, :, 0].long().clamp(0, len(centre) - 1)]
    )
    return Prediction([Window(0, xy[None, None], *torch.ones(2, 1, 1, *xy.shape[:2]))])


def sliding_oracle(levels, queries, iterations):
    """The same, but wrong before each query, as a sliding window is."""
    (window,) = blob_oracle(levels, queries, iterations).windows
    window.xy[0, 0][torch.arange(window.xy.shape[2])[:, None] < queries[0, :, 0]] = -100
    return Prediction([window])


def record_calls(engine):
    calls, follow = [], engine.follow
    engine.follow = lambda levels, *rest: calls.append(rest) or follow(levels, *rest)
    return calls


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("resolution", [(160, 128), (48, 96), "native"])
def test_coordinates_survive_the_way_to_the_network_and_back(name, resolution, debug_tracker):
    path = np.linspace([20.3, 55.2], [110.1, 18.6], 6)
    tracker = debug_tracker(name, resolution=resolution)
    tracker.engine.encode = lambda frames: [frames]
    tracker.engine.follow = sliding_oracle if tracker.spec.causal else blob_oracle
    tracks = tracker.track(blob_video(path, (75, 131)), np.array([[0, *path[0]], [4, *path[4]]]))
    assert tracks.valid.all()
    np.testing.assert_allclose(tracks.xy, path[:, None].repeat(2, 1), atol=0.06)


@pytest.mark.parametrize("name", ["cotracker3_online", "cotracker2"])
@pytest.mark.parametrize("count", [5, 8, 16, 27])
def test_streaming_equals_tracking_the_whole_clip(name, count, debug_tracker):
    tracker, frames = debug_tracker(name, iterations=1, reversed_pass=False), noise(count)
    queries = np.array([[0, 5, 6], [3, 30.5, 20], [count - 1, 50, 9]])
    whole, parts = tracker.track(frames, queries), list(tracker.stream(iter(frames), queries))
    for field in ("xy", "visibility", "confidence", "visible", "valid"):
        streamed = np.concatenate([getattr(part, field) for part in parts])
        np.testing.assert_allclose(np.float32(streamed), np.float32(getattr(whole, field)), atol=1e-5, rtol=0)
    np.testing.assert_array_equal(whole.valid, np.arange(count)[:, None] >= queries[:, 0])


@pytest.mark.parametrize("name", ["cotracker3_online", "cotracker2"])
def test_a_clip_too_long_to_keep_encoded_gives_the_same_tracks_both_ways(name, debug_tracker, monkeypatch):
    tracker, frames = debug_tracker(name, iterations=1, resolution="native"), noise(27)
    queries = np.array([[0, 5, 6], [3, 30.5, 20], [21, 50, 9]])
    kept = tracker.track(frames, queries)
    monkeypatch.setattr(student, "_MAX_KEPT_FRAMES", 8)
    np.testing.assert_allclose(tracker.track(frames, queries).xy, kept.xy, atol=1e-4)


@pytest.mark.parametrize("query_frames", [[0, 3, 18, 29], [17, 18, 26, 29]])
def test_leaving_waiting_points_out_of_cotracker2_changes_no_answer(query_frames, debug_tracker):
    tracker = debug_tracker("cotracker2", iterations=2, resolution="native", support_points=False)
    queries = np.column_stack([query_frames, [5, 30, 50, 12], [6, 20, 9, 33]])
    quick = tracker.track(noise(30), queries)
    tracker.engine.refines_waiting = True
    whole = tracker.track(noise(30), queries)
    np.testing.assert_allclose(quick.xy, whole.xy, atol=1e-4)
    np.testing.assert_allclose(quick.visibility, whole.visibility, atol=1e-4)


def test_an_endless_stream_keeps_only_the_features_of_a_window(debug_tracker):
    tracker, encoded = debug_tracker("cotracker3_online", iterations=1), []
    encode = tracker.engine.encode

    def remembering(frames):
        levels = encode(frames)
        encoded.append(weakref.ref(levels[0]))
        return levels

    tracker.engine.encode = remembering
    stream = tracker.stream(itertools.cycle(noise(3)), [[0, 5, 6]])
    for _ in itertools.islice(stream, 10):
        assert sum(each() is not None for each in encoded) <= 3
    assert len(encoded) == 11


@pytest.mark.parametrize(
    ("name", "frames", "query", "message"),
    [
        ("cotracker3_offline", noise(2), [0, 5, 6], "needs the whole clip"),
        ("cotracker3_online", noise(2), [0.5, 5, 6], "not in the video"),
        ("cotracker3_online", noise(2), [0, 500, 6], "not in the video"),
        ("cotracker3_online", [*noise(9), noise(1)[0, :20]], [0, 5, 6], "Frame 9"),
    ],
)
def test_a_bad_stream_is_refused(name, frames, query, message, debug_tracker):
    with pytest.raises(UsageError, match=message):
        list(debug_tracker(name).stream(frames, [query]))


def test_many_points_go_in_groups_and_come_back_in_order():
    tracker, frames = load_tracker(FORMAT_1 / "student.safetensors"), noise(4)  # its tracks are independent
    queries = np.random.default_rng(0).integers((4, 56, 40), size=(11, 3))
    together = tracker.track(frames, queries)
    tracker.spec = replace(tracker.spec, max_points=4)
    calls = record_calls(tracker.engine)
    np.testing.assert_allclose(tracker.track(frames, queries).xy, together.xy, atol=1e-3)
    assert [queries.shape[1] for queries, _ in calls] == [4, 4, 3]


def test_the_recipe_protocol_adds_its_own_support_points_and_repeats_them(debug_tracker):
    tracker = debug_tracker("cotracker3_offline", protocol="recipe")
    calls = record_calls(tracker.engine)
    for _ in range(2):
        assert tracker.track(noise(4), [[1, 5, 6]]).xy.shape == (4, 1, 2)
    (queries, iterations), (again, _) = calls
    assert (queries.shape, iterations) == ((1, 101, 3), 4)
    assert set(queries[0, 1:, 0].tolist()) == {0, 1, 2, 3}
    assert torch.equal(queries, again)
