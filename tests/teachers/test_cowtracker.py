"""The CoWTracker adapter: its coordinates against an oracle, and its windows against the official code."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack import load_tracker
from pseudotrack.errors import UsageError
from pseudotrack.networks.cowtracker.model import EncodedFrames
from pseudotrack.teachers.cowtracker import windows
from pseudotrack.tracks import rescale
from tests.seeded import golden, seeded_checkpoint
from tests.teachers.known_motion import SIZE, moved, numbered_frames, random_queries, true_tracks


class Oracle:
    """Knows the motion, and tells frames by their value. Visibility is a tenth of the frame's number."""

    def __init__(self):
        self.encoded, self.runs = [], []

    def encode(self, images):
        numbers = (255 * images.mean((1, 2, 3))).round().int()
        self.encoded += numbers.tolist()
        return EncodedFrames(numbers, images)

    def __call__(self, frames, iterations, separate_reference=False):
        numbers, size = frames.tokens.numpy(), frames.detail.shape[2:]
        self.runs.append(numbers.tolist())
        pixels = np.indices(size).transpose(1, 2, 0)[..., ::-1]
        fields = []
        for number in numbers[int(separate_reference) :]:
            there = rescale(moved(rescale(pixels, size, SIZE), numbers[0], number), SIZE, size)
            fields.append(np.dstack([there - pixels, np.full(size, number / 10), np.full(size, 0.9)]))
        return torch.tensor(np.float32(fields)).permute(0, 3, 1, 2)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    weights = seeded_checkpoint("cowtracker_reduced", tmp_path_factory.mktemp("weights"))
    return lambda **options: load_tracker(
        "cowtracker", weights, size="reduced", precision="float32", **options
    )


@pytest.fixture
def with_oracle(load):
    def make(resolution=(112, 336), **options):
        tracker = load(resolution=resolution, **options)
        tracker.network = Oracle()
        return tracker

    return make


@pytest.mark.parametrize("options", [{}, {"resolution": "native"}, {"window": 3}, {"window": 4, "stride": 3}])
def test_queries_at_any_frame_follow_known_motion_both_ways(with_oracle, options):
    queries = random_queries(9)

    tracks = with_oracle(**options).track(numbered_frames(9), queries)

    np.testing.assert_allclose(tracks.xy, true_tracks(queries, 9), atol=1e-3)
    number = np.arange(9)[:, None]
    own = number == queries[:, 0]
    np.testing.assert_allclose(tracks.visibility, np.where(own, 1, number / 10), atol=1e-6)
    np.testing.assert_array_equal(tracks.visible, own | (number >= 7))
    assert tracks.valid.all()


def test_each_frame_is_encoded_once_and_each_query_frame_costs_two_runs_at_most(with_oracle):
    tracker = with_oracle()
    tracker.track(numbered_frames(4), [[0, 5, 5], [2, 9, 9], [2, 50, 9], [3, 7, 7]])

    assert tracker.network.encoded == [0, 1, 2, 3]
    assert tracker.network.runs == [[0, 1, 2, 3], [2, 3], [2, 1, 0], [3, 2, 1, 0]]


def test_nearest_sampling_gives_a_query_the_motion_of_its_pixel(with_oracle):
    size = (112, 112)
    query, pixel = rescale(np.array([[40.3, 70.6], [40, 71]]), size, SIZE)

    tracks = with_oracle(size, sampling="nearest").track(numbered_frames(2), [[0, *query]])

    np.testing.assert_allclose(tracks.xy[1, 0] - query, moved(pixel, 0, 1) - pixel, atol=1e-4)


def test_dense_tracks_and_optical_flow_are_in_the_callers_pixels(with_oracle):
    tracker, frames = with_oracle(), numbered_frames(3)
    pixels = np.indices(SIZE).transpose(1, 2, 0)[..., ::-1]

    dense, flow = tracker.track_dense(frames), tracker.optical_flow(frames[2], frames[1])

    assert dense.visible.shape == (3, *SIZE)
    np.testing.assert_allclose(dense.xy, [moved(pixels, 0, t) for t in range(3)], atol=1e-3)
    np.testing.assert_allclose(flow, moved(pixels, 2, 1) - pixels, atol=1e-3)
    with pytest.raises(UsageError, match="differ in shape"):
        tracker.optical_flow(frames[0], frames[1, :50])


@pytest.mark.parametrize(("stride", "prefix"), [(6, ""), (4, "overlap_")])
def test_windowed_golden(load, stride, prefix):
    expected = golden("cowtracker_reduced_windowed")
    step = int(expected["step"])

    tracks = load(resolution="native", window=6, stride=stride).track_dense(expected["video"])[
        :, ::step, ::step
    ]

    np.testing.assert_allclose(tracks.xy, expected[f"{prefix}tracks"], rtol=0, atol=1e-3)
    for key in ("visibility", "confidence"):  # in the query's own frame both are set to 1
        np.testing.assert_allclose(getattr(tracks, key)[1:], expected[prefix + key][1:], rtol=0, atol=5e-5)


def test_the_memory_frames_are_the_official_ones():
    _, second = windows(102, 100, 100)
    assert second == ([0, 0, 20, 35, 51, 66, 81, 98, 99, 100, 101], 2)


@given(st.integers(1, 400), st.integers(1, 40), st.integers(0, 20))
def test_windows_answer_every_frame_once(count, stride, overlap):
    plan = list(windows(count, stride + overlap, stride))

    assert [frame for listed, fresh in plan for frame in listed[-fresh:]] == list(range(count))
    assert all(listed[:2] == [0, 0] and len(listed) <= stride + overlap + 9 for listed, _ in plan)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resolution": (336, 512)}, "multiple of 112"),
        ({"window": 10, "stride": 11}, "skip frames"),
        ({"sampling": "cubic"}, "bilinear, nearest"),
        ({"size": "huge"}, "released, reduced"),
    ],
)
def test_wrong_options_are_refused_before_weights_are_looked_for(options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        load_tracker("cowtracker", tmp_path / "absent.pth", **options)
