from pseudotrack import load_tracker
from pseudotrack.demo import write_demo_videos
from pseudotrack.evaluation.scoring import evaluate


def test_missing_videos_are_written_with_their_true_tracks_and_others_kept(tmp_path):
    (tmp_path / "generated-test-1.mp4").write_bytes(b"mine")
    write_demo_videos(str(tmp_path), videos=2, annotated=True)

    assert (tmp_path / "generated-test-1.mp4").read_bytes() == b"mine"
    result = evaluate({"": load_tracker("lucas_kanade")}, tmp_path / "generated-test-2.csv")
    assert result["trackers"][""]["right"] > 80
