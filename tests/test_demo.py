from pseudotrack.demo import write_demo_videos
from pseudotrack.media.video import read_video


def test_missing_videos_are_written_and_others_kept(tmp_path):
    (tmp_path / "scene-1.mp4").write_bytes(b"mine")
    write_demo_videos(str(tmp_path), videos=2)

    frames = read_video(tmp_path / "scene-2.mp4")
    assert (tmp_path / "scene-1.mp4").read_bytes() == b"mine"
    assert abs(frames[-1].astype(int) - frames[0]).mean() > 5
