"""Every frame is the one that its time claims, in order and after any seek."""

from itertools import islice

import av
import numpy as np
import pytest

from pseudotrack import storage
from pseudotrack.errors import BadVideo, StorageError
from pseudotrack.media.demuxer import Demuxer
from pseudotrack.media.video import open_video, read_video
from tests.footage import encode, number, numbered

OPEN_GOP = {"g": "12", "bf": "3", "x264-params": "open-gop=1:b-adapt=0:scenecut=0"}
HEVC = {
    "preset": "ultrafast",
    "x265-params": "log-level=none:keyint=12:open-gop=1:pools=none:frame-threads=1",
}
FORMATS = {
    **{f"h264.{ending}": {"options": OPEN_GOP} for ending in ("mp4", "mkv", "ts", "avi", "flv", "h264")},
    "hevc.mp4": {"codec": "libx265", "options": HEVC},
    "hevc.ts": {"codec": "libx265", "options": HEVC},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"cpu-used": "8", "g": "12", "deadline": "realtime"}},
    "av1.mkv": {"codec": "libsvtav1", "options": {"preset": "11", "g": "16", "svtav1-params": "lp=1"}},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "mjpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "prores.mov": {"codec": "prores", "pixels": "yuv422p10le"},
    "animation.gif": {"codec": "gif", "pixels": "rgb8"},
    "no-duration.mkv": {"options": OPEN_GOP, "container_options": {"live": "1"}},
    "fragments.mp4": {"options": OPEN_GOP, "container_options": {"movflags": "frag_keyframe+empty_moov"}},
}


def check_timeline(url, numbers, times):
    with open_video(url) as video:
        found = [(seconds, number(frame)) for seconds, frame in video.frames()]
        assert [shown for _, shown in found] == list(numbers)
        np.testing.assert_allclose([seconds for seconds, _ in found], times, atol=1e-3)
        np.testing.assert_allclose(video.frame_times(), times, atol=1e-3)
        assert video.duration == pytest.approx(times[-1] + 1 / video.fps, abs=1e-3)
        for index in [len(times) - 1, 0, *np.random.default_rng(0).permutation(len(times))[:12]]:
            after = islice(video.frames(start=times[index] - 0.002), 3)
            assert [(seconds, number(frame)) for seconds, frame in after] == found[index : index + 3]
        assert not list(video.frames(start=times[-1] + 1))
        for first in [0, len(times) - 1, *range(9, 14), 23]:
            expected = found[first : first + 5]
            for part in video.sliced(first, first + 5), video.between(round(times[first], 3), count=5):
                shown = [(part.origin + seconds, number(frame)) for seconds, frame in part.frames()]
                np.testing.assert_allclose(shown, expected, atol=1e-6)
                assert part.first_frame == first
            assert video.frame_numbers([seconds for seconds, _ in expected])[-1] == first + len(expected) - 1


@pytest.mark.parametrize("name", FORMATS)
def test_usual_codecs_and_containers(tmp_path, name):
    check_timeline(encode(tmp_path / name, numbered(50), **FORMATS[name]), range(50), np.arange(50) / 25)


@pytest.mark.parametrize("ending", ["mp4", "mkv", "ts"])
def test_variable_rate_and_a_late_start(tmp_path, ending):
    times = 7000 + np.cumsum(np.random.default_rng(1).choice([10, 40, 400], 50))
    path = encode(tmp_path / f"a.{ending}", numbered(50), times=times, options=OPEN_GOP)
    check_timeline(path, range(50), (times - times[0]) / 1000)


def test_an_edit_list_hides_the_frames_before_it(tmp_path):
    path = encode(tmp_path / "a.mp4", numbered(40), times=(np.arange(40) - 7) * 40, options=OPEN_GOP)
    check_timeline(path, range(7, 40), np.arange(33) / 25)


def test_transport_streams_joined_end_to_end(tmp_path):
    frames = numbered(50)
    halves = [encode(tmp_path / "half.ts", half).read_bytes() for half in (frames[:25], frames[25:])]
    (tmp_path / "both.ts").write_bytes(b"".join(halves))
    check_timeline(tmp_path / "both.ts", range(50), np.arange(50) / 25)


@pytest.mark.parametrize(("start", "stop"), [(None, 3), (-4, None), (5, -20), (28, 99), (9, 9), (40, None)])
def test_a_range_of_frames_is_a_python_slice(tmp_path, start, stop):
    path = encode(tmp_path / "a.mp4", numbered(30), options=OPEN_GOP)
    np.testing.assert_array_equal(read_video(path, start=start, stop=stop), read_video(path)[start:stop])


def test_a_part_is_a_video_of_its_own(tmp_path):
    with open_video(encode(tmp_path / "a.mp4", numbered(40), fps=30, options=OPEN_GOP)) as video:
        part = video.between(0.37, 0.67)  # frames 11 and 20, rounded up
        assert [number(frame) for _, frame in part.frames()] == list(range(11, 20))
        assert [number(frame) for _, frame in part.sliced(-2).frames()] == [18, 19]
        assert number(next(part.frames(start=0.1))[1]) == 14
        np.testing.assert_allclose([*part.frame_times(), part.duration], np.arange(10) / 30, atol=1e-6)
        assert len({video.signature, part.signature, video.sliced(12, 21).signature}) == 3
        with pytest.raises(BadVideo, match="no frame from 2 s on"):
            video.between(2)


def test_a_part_has_the_same_digest_in_any_file(tmp_path):
    episodes = [encode(tmp_path / "part.ts", numbered(15, seed=seed)).read_bytes() for seed in range(2)]
    digests = []
    for order in (0, 1), (1, 0):
        (tmp_path / "a.ts").write_bytes(b"".join(episodes[each] for each in order))
        with open_video(tmp_path / "a.ts") as video:
            digests.append([video.sliced(start, start + 15).digest for start in (0, 15)])
    assert digests[0] == digests[1][::-1] != digests[1]


def test_a_late_range_of_an_mp4_costs_only_its_own_frames(tmp_path, monkeypatch):
    path = encode(tmp_path / "a.mp4", numbered(600, (16, 48)), options=OPEN_GOP)
    read, packets = [], Demuxer.packets
    monkeypatch.setattr(Demuxer, "packets", lambda self: (read.append(1) or each for each in packets(self)))
    assert [number(frame) for frame in read_video(path, start=500, stop=503)] == [500, 501, 502]
    assert len(read) < 200


def test_a_bare_stream_has_the_rate_that_it_states(tmp_path):
    with open_video(encode(tmp_path / "a.h264", numbered(20), fps=90)) as video:
        assert (video.fps, video.duration) == pytest.approx((90, 20 / 90), rel=1e-3)


def test_the_largest_stream_is_read_and_never_a_cover(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as output:
        cover = output.add_stream("mjpeg", width=320, height=320, pix_fmt="yuvj420p")
        cover.disposition = av.stream.Disposition.attached_pic
        small, large = (output.add_stream("mpeg4", 25, width=3 * side, height=2 * side) for side in (16, 32))
        small.disposition = large.disposition = av.stream.Disposition.default
        for stream, count in ((cover, 1), (small, 5), (large, 8)):
            for frame in numbered(count, (stream.height, stream.width)):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
            output.mux(stream.encode())
    assert read_video(tmp_path / "a.mp4").shape == (8, 64, 96, 3)


def test_frames_keep_the_first_size_when_it_changes(tmp_path):
    parts = numbered(10)[:5], numbered(10, (128, 192))[5:]
    (tmp_path / "a.h264").write_bytes(b"".join(encode(tmp_path / "p.h264", p).read_bytes() for p in parts))
    frames = read_video(tmp_path / "a.h264")
    assert frames.shape == (10, 64, 96, 3)
    assert [number(frame) for frame in frames] == list(range(10))


def test_a_video_too_long_for_memory_is_refused_unread(tmp_path):
    with pytest.raises(BadVideo, match="too long to hold in memory"):
        read_video(encode(tmp_path / "a.mp4", numbered(30)), size=(16_000, 16_000))


@pytest.fixture(scope="module")
def heavy_video(tmp_path_factory):
    path = tmp_path_factory.mktemp("heavy") / "a.avi"
    return encode(path, numbered(400, (128, 192)), "rawvideo", pixels="bgr24")


def test_a_remote_video_is_read_by_range(heavy_video, bucket, monkeypatch):
    storage.write_bytes(f"{bucket}/a.avi", heavy_video.read_bytes())
    fetched, read_bytes = [], storage.read_bytes
    monkeypatch.setattr(
        storage.ranged, "read_bytes", lambda *a: fetched.append(a[2] - a[1]) or read_bytes(*a)
    )
    with open_video(f"{bucket}/a.avi") as video:
        assert number(next(video.frames(start=300 / 25))[1]) == 300
    assert 0 < sum(fetched) < heavy_video.stat().st_size / 2


@pytest.mark.parametrize("good_reads", [0, 1, 3, 20, 200])
def test_a_failing_store_is_never_taken_for_a_bad_or_short_video(heavy_video, monkeypatch, capfd, good_reads):
    allowed, read_bytes = iter(range(good_reads)), storage.read_bytes

    def failing(*arguments):
        if next(allowed, None) is None:
            raise StorageError("the store is down")
        return read_bytes(*arguments)

    monkeypatch.setattr(storage.ranged, "read_bytes", failing)
    with pytest.raises(StorageError, match="the store is down"):
        read_video(heavy_video)
    assert not capfd.readouterr().err
