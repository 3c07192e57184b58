import av
import numpy as np
import pytest

from pseudotrack import storage
from pseudotrack.errors import StorageError, UsageError
from pseudotrack.media.video import open_video, read_video
from pseudotrack.media.writing import write_video


def colour_bars(size, count=5):
    frames = np.zeros((count, *size, 3), np.uint8)
    frames[:, :, :20], frames[:, :, 20:40], frames[:, :, 40:] = (220, 30, 40), (20, 200, 60), (90, 90, 250)
    return frames


@pytest.mark.parametrize(("size", "stored"), [((48, 64), (48, 64)), ((33, 61), (34, 62))])
def test_colours_frames_and_rate_survive(tmp_path, size, stored):
    path, frames = tmp_path / "new" / "bars.mp4", colour_bars(size)
    write_video(path, iter(frames), 30000 / 1001)

    read = read_video(path)
    assert read.shape == (5, *stored, 3)
    assert np.abs(read[:, 10, [10, 30, 50]].astype(int) - frames[:, 10, [10, 30, 50]]).max() <= 4
    with open_video(path) as video:
        assert video.fps == pytest.approx(29.97, abs=0.001)


def test_frames_keep_their_own_times(tmp_path):
    times = np.array([0, 0.04, 0.04, 0.5, 2])
    write_video(tmp_path / "a.mp4", colour_bars((48, 64)), 25, times + 3)

    with open_video(tmp_path / "a.mp4") as video, av.open(tmp_path / "a.mp4") as container:
        np.testing.assert_allclose(video.frame_times(), times, atol=1e-4)
        assert container.duration / av.time_base == pytest.approx(2.04)


def test_a_browser_can_start_playing_it_before_it_has_loaded(tmp_path):
    write_video(tmp_path / "bars.mp4", colour_bars((48, 64)), 24)

    data = (tmp_path / "bars.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(tmp_path / "bars.mp4") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")


def test_a_failure_midway_leaves_the_old_file_and_nothing_else(tmp_path):
    def failing():
        yield from colour_bars((48, 64))
        raise KeyboardInterrupt

    (tmp_path / "old.mp4").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / "old.mp4", failing(), 24)
    with pytest.raises(UsageError, match="no frames"):
        write_video(tmp_path / "old.mp4", [], 24)
    with pytest.raises(StorageError, match="Cannot write"):
        write_video(tmp_path / "old.mp4" / "inside.mp4", colour_bars((48, 64)), 24)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_it_writes_to_a_bucket(bucket):
    write_video(f"{bucket}/bars.mp4", colour_bars((48, 64)), 24)

    assert list(storage.listing(bucket)) == ["bars.mp4"]
    assert len(read_video(f"{bucket}/bars.mp4")) == 5
