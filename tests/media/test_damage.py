"""What cannot be read gets its own reason, and garbled frames never come out."""

import itertools
import socket
import struct
import zlib

import av
import numpy as np
import pytest

from pseudotrack.errors import BadVideo
from pseudotrack.media.guarded_file import GuardedFile
from pseudotrack.media.video import open_video, read_video
from tests.footage import encode, numbered

GOP = {"g": "10", "bf": "2"}
STREAMS = {
    "h264.mp4": {"options": GOP, "container_options": {"movflags": "faststart"}},
    "h264.mkv": {"options": GOP},
    "h264.ts": {"options": GOP},
    "hevc.mkv": {"codec": "libx265", "options": {"x265-params": "log-level=none:keyint=10:pools=none"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": GOP},
    "mjpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
}


def sound_frames(path):
    with open_video(path) as video:
        return {round(seconds * 25): video.rgb(frame) for seconds, frame in video.decode() if frame}


@pytest.mark.parametrize("name", STREAMS)
def test_only_sound_frames_come_out_and_at_their_own_times(tmp_path, name):
    path = encode(tmp_path / name, numbered(60), **STREAMS[name])
    data, clean = path.read_bytes(), read_video(path)
    with av.open(path) as container:
        keys = [packet.pos for packet in container.demux() if packet.is_keyframe]
    for at in (keys[len(keys) // 3] + 300, keys[2 * len(keys) // 3] + 500):
        for damaged in (data[:at], data[:at] + bytes(400) + data[at + 400 :]):
            path.write_bytes(damaged)
            frames = sound_frames(path)
            assert 10 <= len(frames) < 60
            assert all(np.array_equal(frame, clean[t]) for t, frame in frames.items())


def test_read_video_gives_a_cut_files_beginning_but_never_closes_a_gap(tmp_path, capsys):
    path = encode(tmp_path / "a.mkv", numbered(60), options=GOP)
    data, clean = path.read_bytes(), read_video(path)
    middle = len(data) // 2
    path.write_bytes(data[:middle])
    beginning = read_video(path)
    np.testing.assert_array_equal(beginning, clean[: len(beginning)])
    assert "cut off" in capsys.readouterr().err
    path.write_bytes(data[:middle] + bytes(400) + data[middle + 400 :])
    with pytest.raises(BadVideo, match=r"a\.mkv: damaged: the frames from"):
        read_video(path)


def test_damage_is_found_though_the_caller_has_silenced_ffmpeg(tmp_path):
    path = encode(tmp_path / "a.mkv", numbered(60), options=GOP)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    av.logging.set_level(av.logging.FATAL)
    with open_video(path) as video:
        assert list(video.decode())[-1].frame is None


@pytest.mark.parametrize("callback", ["read", "seek"])
def test_ctrl_c_as_ffmpeg_calls_back_is_not_taken_for_damage(tmp_path, monkeypatch, callback):
    usual, calls = getattr(GuardedFile, callback), itertools.count()

    def interrupted_once(*arguments):
        if not next(calls):
            raise KeyboardInterrupt
        return usual(*arguments)

    with encode(tmp_path / "a.mp4", numbered(5)).open("rb") as file:
        monkeypatch.setattr(GuardedFile, callback, interrupted_once)
        guarded = GuardedFile(file)
        with pytest.raises(KeyboardInterrupt), guarded.watched():
            av.open(guarded, "r")


def write_audio(path):
    with av.open(path, "w") as output:
        stream = output.add_stream("aac", 8000)
        frame = av.AudioFrame.from_ndarray(np.zeros((2, 4096), np.float32), "fltp")
        frame.sample_rate = 8000
        output.mux([*stream.encode(frame), *stream.encode()])


def write_huge_picture(path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 30_000, 30_000, 8, 0, 0, 0, 0))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(99))) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize(
    ("reason", "write"),
    [
        ("not found", lambda path: None),
        ("empty", lambda path: path.touch()),
        ("cut off", lambda path: path.write_bytes(encode(path, numbered(20)).read_bytes()[:2000])),
        ("audio only", write_audio),
        ("not a video: the file holds text", lambda path: path.write_text("<html>404</html>")),
        (
            "not a video: a Git LFS",
            lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"),
        ),
        ("not a video: no known", lambda path: path.write_bytes(np.random.default_rng(0).bytes(5000))),
        ("too large", write_huge_picture),
    ],
)
def test_each_fault_has_its_reason(tmp_path, reason, write):
    write(tmp_path / "a.mp4")
    with pytest.raises(BadVideo, match=f"^{reason}"), open_video(tmp_path / "a.mp4"):
        pass


def test_a_video_under_the_wrong_extension_is_read(tmp_path):
    assert len(read_video(encode(tmp_path / "a.mkv", numbered(5)).rename(tmp_path / "a.avi"))) == 5


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_a_playlist_opens_neither_files_nor_connections(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "other.ts", numbered(5))
    with socket.create_server(("127.0.0.1", 0)) as server:
        remote = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for text in (hls.format("other.ts"), hls.format(remote), "ffconcat version 1.0\nfile other.ts\n"):
            (tmp_path / name).write_text(text)
            with pytest.raises(BadVideo, match="playlist: it only points"):
                read_video(name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
