from dataclasses import replace

import numpy as np
import pytest

from pseudotrack.errors import UsageError
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.evaluation.scoring import evaluate, score_video
from pseudotrack.media.writing import write_video
from pseudotrack.teachers.lucas_kanade import LucasKanade
from pseudotrack.tracks import TrackerInfo
from tests.evaluation.footage import WIDTH, sliding, tapvid_arrays

VIDEO = sliding()


class Sliding:
    """Knows the texture's motion, calls everything visible, and errs by `error` pixels at 256 x 256."""

    info = TrackerInfo("none")

    def __init__(self, error=0.0):
        self.error, self.batches = error, []

    def track(self, frames, queries):
        self.batches.append(len(queries))
        age = np.arange(len(frames))[:, None] - queries[:, 0]
        xy = queries[:, 1:] - age[..., None] * (2, 1) + (self.error * WIDTH / 256, 0)
        return self.info.rule.tracks(xy, np.ones(age.shape))


class ForwardsOnly:
    info = TrackerInfo("none", tracks_backwards=False)

    def track(self, frames, queries):
        tracks = LucasKanade().track(frames, queries)
        after = np.arange(len(frames))[:, None] >= queries[:, 0]
        return self.info.rule.tracks(tracks.xy, tracks.visibility, valid=after)


def test_errors_are_measured_at_256_by_256():
    figures = score_video(Sliding(error=3), VIDEO)
    # 7 + 7 + 5 entries follow the queries, and one of them is hidden. Three of five thresholds are met.
    expected = {"aj": 60 * 18 / 19, "delta_avg": 60, "oa": 100 * 18 / 19, "right": 100 * 18 / 19, "kept": 100}
    assert figures == pytest.approx({**expected, "delta_occluded": np.nan}, nan_ok=True)


def test_unlabelled_entries_count_nowhere():
    labelled = np.ones((8, 3), bool)
    labelled[4] = False
    video = replace(VIDEO, xy=np.where(labelled[..., None], VIDEO.xy, 0), labelled=labelled)
    assert score_video(Sliding(), video)["aj"] == 100


def test_hidden_points_are_scored_where_their_position_is_known():
    xy = VIDEO.xy.copy()
    xy[4, 2] = (xy[3, 2] + xy[5, 2]) / 2
    assert score_video(Sliding(error=5), replace(VIDEO, xy=xy))["delta_occluded"] == pytest.approx(40)


@pytest.mark.parametrize(("one_at_a_time", "batches"), [(False, [5]), (True, [1] * 5)])
def test_strided_queries_go_in_jointly_or_alone(one_at_a_time, batches):
    tracker = Sliding()
    assert score_video(tracker, VIDEO, "strided", one_at_a_time)["delta_avg"] == 100
    assert tracker.batches == batches


def test_a_one_way_tracker_is_run_in_reverse_for_strided_queries():
    assert score_video(ForwardsOnly(), VIDEO, "strided")["delta_avg"] == 100


def test_videos_weigh_alike_and_those_with_nothing_to_score_are_left_out():
    short = replace(sliding(5), name="short", visible=np.ones((5, 3), bool) & [True, False, False])
    empty = replace(VIDEO, name="empty", visible=np.zeros((8, 3), bool))
    result = evaluate({"off": Sliding(3), "exact": Sliding()}, [VIDEO, short, empty])
    assert result["trackers"]["exact"]["oa"] == pytest.approx((100 * 18 / 19 + 100) / 2)
    paired = result["comparisons"][0]["delta_avg"]
    assert (paired["difference"], paired["videos"]) == (pytest.approx(40), 2)
    with pytest.raises(UsageError, match="Nothing to score"):
        evaluate({"exact": Sliding()}, [empty])
    with pytest.raises(UsageError, match="annotated twice"):
        evaluate({"exact": Sliding()}, [VIDEO, VIDEO])


@pytest.mark.parametrize(("mode", "kind"), [("first", "csv"), ("strided", "csv"), ("first", "npz")])
def test_a_recording_that_is_too_long_to_hold_is_scored_in_windows(tmp_path, monkeypatch, mode, kind):
    video = sliding(20)
    write_video(tmp_path / "long.mp4", video.frames, 25)
    rows = [f"{n},{t},{video.xy[t, n, 0]},{video.xy[t, n, 1]}" for t in (5, 15, 17) for n in (1, 2)]
    if kind == "csv":
        (tmp_path / "long.csv").write_text("\n".join(["track,frame,x,y", *rows]))
    else:
        arrays = {name: each[1:] for name, each in tapvid_arrays(video).items()}
        np.savez(tmp_path / "long.npz", **arrays, labelled=np.isin(range(20), (5, 15, 17)))
    tracker = LucasKanade()
    tracker.info = replace(tracker.info, max_frames=8)
    whole = evaluate({"a": tracker}, tmp_path, mode)

    monkeypatch.setattr("pseudotrack.evaluation.annotated._MAX_HELD_BYTES", 0)
    (long,) = read_benchmark(tmp_path)
    assert not isinstance(long.frames, np.ndarray) and str(tmp_path) not in repr(long.frames)
    assert (
        evaluate({"a": tracker}, [long], mode)["trackers"]["a"]["aj"] == whole["trackers"]["a"]["aj"] == 100
    )
