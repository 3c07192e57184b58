"""How far bfloat16 moves the goldens' tracks."""

import numpy as np

from pseudotrack import load_tracker
from tests.half import NativeHalf, gpu_branches
from tests.seeded import golden, seeded_checkpoint


def median_error(tracks, expected, queries):
    elsewhere = np.arange(len(expected))[:, None] != queries[:, 0]
    return np.median(np.linalg.norm(tracks.xy - expected, axis=-1)[elsewhere])


def test_tapir(tmp_path):
    name, expected = "bootstapir", golden("bootstapir.basic")
    queries = expected["queries"] - [0, 0.5, 0.5]
    tracker = load_tracker(name, seeded_checkpoint(name, tmp_path), device="cpu", precision="bfloat16")

    with NativeHalf():
        tracks = tracker.track(expected["video"], queries)

    assert median_error(tracks, expected["tracks"] - 0.5, queries) < 0.3


def test_cowtracker(tmp_path):
    expected, weights = golden("cowtracker_reduced"), seeded_checkpoint("cowtracker_reduced", tmp_path)
    true_xy = expected["tracks"].reshape(len(expected["video"]), -1, 2)
    queries = np.pad(true_xy[0].round(), [(0, 0), (1, 0)])
    options = {"size": "reduced", "resolution": "native", "device": "cpu", "precision": "bfloat16"}
    tracker = load_tracker("cowtracker", weights, **options)

    with NativeHalf():
        tracks = tracker.track(expected["video"], queries)

    assert median_error(tracks, true_xy, queries) < 0.3


def test_tapnext(tmp_path):
    expected, weights = golden("tapnext_reduced"), seeded_checkpoint("tapnext_reduced", tmp_path)
    queries, options = expected["queries"] - [0, 0.5, 0.5], {"device": "cpu", "precision": "bfloat16"}
    tracker = load_tracker("tapnext", weights, size="reduced", reversed_pass=False, **options)

    with NativeHalf(), gpu_branches():
        tracks = tracker.track(expected["video"], queries)

    assert median_error(tracks, expected["tracks"] - 0.5, queries) < 0.3


def test_alltracker(tmp_path):
    expected, weights = golden("alltracker_tiny.flow"), seeded_checkpoint("alltracker_tiny", tmp_path)
    tracker = load_tracker("alltracker", weights, resolution="native", device="cpu", precision="bfloat16")

    with NativeHalf(), gpu_branches():
        tracks = tracker.track(expected["video"], expected["queries"])

    assert median_error(tracks, expected["tracks"], expected["queries"]) < 0.3
