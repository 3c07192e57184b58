"""The AllTracker adapter: its coordinates against an oracle and against the official code."""

import numpy as np
import pytest
import torch

from pseudotrack import load_tracker
from pseudotrack.tracks import rescale
from tests.seeded import full_size, golden, seeded_checkpoint
from tests.teachers.known_motion import SIZE, moved, numbered_frames, random_queries, true_tracks

WORKING, PADDED, MARGIN = (90, 250), (128, 256), (3, 19)
SPARSE = ["alltracker.flow", "alltracker_tiny.flow"]
SPARSE += [
    pytest.param(f"{model}.{case}", marks=full_size)
    for model in ("alltracker", "alltracker_tiny")
    for case in ("short", "windows")
]


class Oracle:
    """Knows the motion, and tells frames by their value. Visibility is a thousandth of a pixel's column."""

    def __init__(self):
        self.encoded, self.runs = [], []

    def encode(self, images):
        numbers = (255 * images.mean((1, 2, 3))).round().int()
        self.encoded += numbers.tolist()
        return numbers

    def __call__(self, maps, run, cells, iterations):
        numbers = maps(run).numpy()
        self.runs.append(numbers.tolist())
        rows, columns = np.divmod(cells.numpy()[:, None], PADDED[1] // 8)
        pixels = np.stack([8 * columns + np.arange(64) % 8, 8 * rows + np.arange(64) // 8], -1) - MARGIN
        for frame, number in zip(run, numbers, strict=True):
            there = rescale(moved(rescale(pixels, WORKING, SIZE), numbers[0], number), SIZE, WORKING)
            yield [frame], torch.tensor(np.float32(np.dstack([there - pixels, pixels / 1000])))[None]


@pytest.fixture
def tracker(tmp_path):
    tracker = load_tracker("alltracker", seeded_checkpoint("alltracker_tiny", tmp_path), resolution=WORKING)
    tracker.network = Oracle()
    return tracker


@pytest.mark.parametrize("case", SPARSE)
def test_sparse_golden(case, tmp_path):
    expected, weights = golden(case), seeded_checkpoint(case.split(".")[0], tmp_path)
    tracker = load_tracker("alltracker", weights, resolution="native", precision="float32")

    tracks = tracker.track(expected["video"], expected["queries"])

    np.testing.assert_allclose(tracks.xy, expected["tracks"], rtol=0, atol=1e-3)
    for name in ("visibility", "confidence"):
        np.testing.assert_allclose(getattr(tracks, name), expected[name], rtol=0, atol=2e-5)


def test_queries_between_pixels_and_at_any_frame_follow_known_motion_both_ways(tracker):
    queries = random_queries(11)

    tracks = tracker.track(numbered_frames(11), queries)

    np.testing.assert_allclose(tracks.xy, true_tracks(queries, 11), atol=1e-3)
    nearest = rescale(queries[:, 1:], SIZE, WORKING).round()
    own = np.arange(11)[:, None] == queries[:, 0]
    np.testing.assert_allclose(tracks.visibility, np.where(own, 1, nearest[:, 0] / 1000), atol=1e-6)
    np.testing.assert_allclose(tracks.confidence, np.where(own, 1, nearest[:, 1] / 1000), atol=1e-6)
    assert sorted(tracker.network.encoded) == list(range(11))


def test_a_query_frame_costs_a_run_each_way_that_has_frames(tracker):
    tracker.track(numbered_frames(4), [[0, 5, 5], [1, 9, 9], [1, 50, 9], [3, 7, 7]])
    assert tracker.network.runs == [[0, 1, 2, 3], [1, 2, 3], [1, 0], [3, 2, 1, 0]]


def test_dense_tracks_and_flow(tracker):
    frames, pixels = numbered_frames(3), np.indices(SIZE).transpose(1, 2, 0)[..., ::-1]

    dense, flow = tracker.track_dense(frames), tracker.optical_flow(frames[2], frames[1])

    np.testing.assert_allclose(dense.xy[2], moved(pixels, 0, 2), atol=1e-3)
    np.testing.assert_allclose(flow, moved(pixels, 2, 1) - pixels, atol=1e-3)
