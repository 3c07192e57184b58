import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack.media.numbered import NumberedFrames
from pseudotrack.media.video import open_video, read_video
from pseudotrack.media.writing import write_video


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "ramp.mp4"
    write_video(path, (np.full((16, 16, 3), 8 * t, np.uint8) for t in range(30)), 30000 / 1001)
    return path


@given(st.lists(st.lists(st.integers(0, 29), min_size=1, max_size=6), max_size=4), st.integers(0, 30))
def test_frames_come_back_right_in_any_order(path, requests, keep):
    everything = read_video(path)
    with open_video(path) as video:
        frames = NumberedFrames(video, video.size, keep)

        assert len(frames) == 30
        for numbers in map(np.array, requests):
            assert (frames[numbers] == everything[numbers]).all()
