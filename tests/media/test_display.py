"""Frames come out upright, with square pixels and the right colours."""

import shutil
import subprocess
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from pseudotrack.media.video import open_video, read_video
from tests.footage import difference, encode, panning

COLOURS = np.array([[200, 30, 30], [30, 200, 30], [30, 30, 200], [128, 128, 128], [5, 5, 5], [250, 250, 250]])


def tagged(**tags):
    return lambda stream: [setattr(stream.codec_context, key, value) for key, value in tags.items()]


def patches(values):
    return np.repeat(np.asarray(values)[None], 16, axis=1).repeat(32, axis=0)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_and_flips(tmp_path, turns, mirrored):
    stored = read_video(encode(tmp_path / "plain.mp4", panning(2)))
    path = encode(
        tmp_path / "a.mp4", panning(2), adjust=lambda s: s.set_display_rotation(90 * turns, mirrored)
    )
    expected = np.rot90(stored, turns, axes=(1, 2))[:, :, :: -1 if mirrored else 1]
    np.testing.assert_array_equal(read_video(path), expected)
    if shutil.which("ffmpeg"):
        command = ["ffmpeg", "-v", "error", "-i", path, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
        shown = np.frombuffer(subprocess.check_output(command), np.uint8)
        assert difference(shown.reshape(expected.shape), expected) < 2


def test_wide_pixels_are_made_square_before_rotation(tmp_path):
    def adjust(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        stream.set_display_rotation(90)

    frames = read_video(encode(tmp_path / "a.mp4", panning(2), adjust=adjust))
    assert difference(frames[0], np.rot90(cv2.resize(panning(2)[0], (144, 64)))) < 8


def test_odd_sizes_and_grey(tmp_path):
    frames = panning(3, (41, 67))
    assert difference(read_video(encode(tmp_path / "a.mkv", frames, "ffv1")), frames) < 8
    grey = frames[..., [1, 1, 1]]
    assert difference(read_video(encode(tmp_path / "b.mkv", grey, "ffv1", pixels="gray")), grey) < 1


@pytest.mark.parametrize("size", [None, (16, 48)])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(
    ("space", "red", "blue"), [(6, 0.299, 0.114), (1, 0.2126, 0.0722)], ids=["601", "709"]
)
def test_matrix_and_range(tmp_path, space, red, blue, full_range, size):
    luma = COLOURS @ [red, 1 - red - blue, blue]
    yuv = np.stack([luma, (COLOURS[:, 2] - luma) / (2 - 2 * blue), (COLOURS[:, 0] - luma) / (2 - 2 * red)], 1)
    yuv *= 1 if full_range else np.array([219, 224, 224]) / 255
    yuv += np.array([0 if full_range else 16, 128, 128])
    frame = av.VideoFrame.from_ndarray(patches(yuv.round()).astype(np.uint8), "yuv444p", channel_last=True)
    adjust = tagged(colorspace=space, color_range=1 + full_range)
    path = encode(tmp_path / "a.mp4", [frame], pixels="yuv444p", options={"crf": "0"}, adjust=adjust)
    shown = read_video(path, size)[0]
    patch = shown.shape[1] // len(COLOURS)
    np.testing.assert_allclose(shown[8, patch // 2 :: patch], COLOURS, atol=3)


# Signal levels of black, 18% grey, reference white and 1,000 nits, from ITU-R BT.2408.
@pytest.mark.parametrize(("transfer", "signal"), [(16, [0, 0.38, 0.58, 0.75]), (18, [0, 0.38, 0.75, 1])])
def test_hdr_is_tone_mapped(tmp_path, transfer, signal):
    yuv = np.array([[64 + 876 * level, 512, 512] for level in signal]).round().astype(np.uint16)
    frame = av.VideoFrame.from_ndarray(patches(yuv), "yuv444p16le", channel_last=True)
    deep = av.VideoFrame(frame.width, frame.height, "yuv444p10le")
    for source, target in zip(frame.planes, deep.planes, strict=True):
        target.update(source)
    adjust = tagged(color_trc=transfer, color_primaries=9, colorspace=9, color_range=1)
    path = encode(tmp_path / "a.mkv", [deep], "ffv1", pixels="yuv444p10le", adjust=adjust)
    np.testing.assert_allclose(read_video(path)[0, 8, 8::16, 1], [0, 108, 213, 245], atol=4)


def test_interlaced_frames_lose_their_combs(tmp_path):
    fields = np.full((40, 64, 160, 3), 30, np.uint8)
    for t, field in enumerate(fields):
        field[:, 3 * t : 3 * t + 30] = 220
    woven = fields[::2].copy()
    woven[:, 1::2] = fields[1::2, 1::2]
    path = encode(tmp_path / "a.mkv", woven, "mpeg2video", options={"flags": "+ildct+ilme", "g": "6"})
    frames = read_video(path)
    assert difference(woven[:, ::2], woven[:, 1::2]) > 7
    assert difference(frames[1:-1, ::2], frames[1:-1, 1::2]) < 1
    with open_video(path) as video:
        for t in (12, 6, 19):
            np.testing.assert_array_equal(next(video.frames(start=t / 25))[1], frames[t])


def test_dim_deep_grey_keeps_its_contrast_and_does_not_flicker(tmp_path):
    values = np.tile(np.linspace(100, 800, 96), (20, 64, 1))
    values[10:, :16] = 1500  # brighter than anything in the first frame
    values[:, 40, 40] = 65535  # a hot pixel
    frames = [av.VideoFrame.from_ndarray(frame.astype(np.uint16), "gray16le") for frame in values]
    shown = read_video(encode(tmp_path / "a.mkv", frames, "ffv1", pixels="gray16le"))
    np.testing.assert_allclose(shown[..., 0], np.minimum((values - 100) * 255 / 1400, 255), atol=2)
