from pathlib import Path

import numpy as np
import pytest

from pseudotrack.evaluation.metrics import MODES, choose_queries, scored_entries, tapvid_metrics

GOLDEN = dict(np.load(Path(__file__).parents[1] / "goldens" / "tapvid_metrics.npz"))


@pytest.mark.parametrize("video", [0, 1])
@pytest.mark.parametrize("mode", MODES)
def test_metrics_equal_tapnets(mode, video):
    true_xy, true_hidden, xy, hidden = (
        GOLDEN[f"{mode}_{name}"][video].swapaxes(0, 1)
        for name in ("gt_tracks", "gt_occluded", "pred_tracks", "pred_occluded")
    )
    scored = scored_entries(GOLDEN[f"{mode}_query_points"][video, :, 0], len(xy), mode)
    metrics = tapvid_metrics(true_xy, ~true_hidden, xy, ~hidden, scored)
    assert len(metrics) == 13
    for name, value in metrics.items():
        assert value == pytest.approx(GOLDEN[f"{mode}_{name}"][video], abs=1e-9), name


@pytest.mark.parametrize("mode", MODES)
def test_queries_equal_tapnets(mode):
    times, tracks = choose_queries(~GOLDEN["source_occluded"].T, mode)
    queries = np.column_stack([times, GOLDEN["source_tracks"][tracks, times, ::-1]])
    np.testing.assert_array_equal(queries, GOLDEN[f"{mode}_query_points"][0])


def test_an_empty_denominator_gives_nan():
    xy, hidden = np.zeros((3, 2, 2)), np.zeros((3, 2), bool)
    metrics = tapvid_metrics(xy, hidden, xy, hidden, ~hidden)
    assert metrics["occlusion_accuracy"] == 1
    assert np.isnan(metrics["average_jaccard"]) and np.isnan(metrics["average_pts_within_thresh"])
