from dataclasses import replace

import numpy as np
import pytest

from benchmarks.coverage import coverage
from pseudotrack import TrackerInfo, load_tracker
from pseudotrack.evaluation.comparison import compare, paired_difference
from pseudotrack.evaluation.scoring import evaluate
from pseudotrack.evaluation.summary import summary
from tests.evaluation.footage import sliding


def test_a_small_steady_gain_shows_through_large_differences_between_videos():
    rng = np.random.default_rng(0)
    levels, gains = rng.uniform(20, 90, 20), rng.normal(1, 0.5, 20)

    def scores(values):
        return {f"v{i}": {"aj": value, "delta_avg": -value, "oa": 80.0} for i, value in enumerate(values)}

    result = compare(scores(levels + gains), scores(levels))
    assert [result[figure]["verdict"] for figure in ("aj", "delta_avg", "oa")] == ["better", "worse", "tie"]
    assert result["aj"]["difference"] == pytest.approx(gains.mean())
    margin = 2.093 * gains.std(ddof=1) / 20**0.5  # Student's t with 19 degrees of freedom
    assert result["aj"]["high"] - gains.mean() == pytest.approx(margin, rel=0.1)
    assert result["oa"]["low"] == result["oa"]["high"] == 0


@pytest.mark.parametrize("videos", [6, 12])
def test_a_true_tie_is_seldom_called_a_win(videos):
    rng = np.random.default_rng(videos)
    wins = sum(paired_difference(rng.normal(size=videos))["verdict"] != "tie" for _ in range(200))
    assert wins <= 16


@pytest.mark.parametrize("differences", [[], [5.0], [5.0, 5.1, 4.9], [5.0] * 5 + [np.nan], [9.0] + [0.0] * 9])
def test_too_little_evidence_is_a_tie(differences):
    assert paired_difference(np.array(differences))["verdict"] == "tie"


@pytest.mark.parametrize(("videos", "tracks", "gain"), [(1, 6, 0), (2, 4, 0.3)])
def test_the_interval_from_few_videos_holds_the_truth(videos, tracks, gain):
    assert 0.88 <= coverage(videos, tracks, gain, trials=80) < 1


def test_a_clear_gain_on_one_video_is_a_win_for_that_video():
    class Still:
        info = TrackerInfo("MIT")

        def track(self, frames, queries):
            return self.info.rule.tracks(
                np.tile(queries[:, 1:], (len(frames), 1, 1)), np.ones((8, len(queries)))
            )

    video, trackers = sliding(), {"still": Still(), "follows": load_tracker("lucas_kanade")}
    result = evaluate(trackers, [video])
    paired = result["comparisons"][0]["delta_avg"]
    assert (paired["verdict"], paired["videos"], paired["over"]) == ("better", 1, "tracks")
    assert "apply only to these videos" in summary(result)
    one_track = replace(video, xy=video.xy[:, :1], visible=video.visible[:, :1])
    assert "no interval" in summary(evaluate(trackers, [one_track]))
