"""Writing video."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

from pseudotrack import storage
from pseudotrack.errors import UsageError

# Without look-ahead the encoder holds a few frames rather than dozens, which matters at 4K.
_X264 = {"preset": "veryfast", "tune": "zerolatency", "crf": "20"}
_THREADS = 4  # x264's bytes follow this number, and the clips of a generated video follow its bytes


def write_video(url: storage.Url, frames: Iterable[np.ndarray], fps: float) -> None:
    """Encode RGB frames (H, W, 3) one at a time as an MP4 that browsers and common players show.

    Those need even sides, so an odd one gains a copy of its last row or column. No pixel moves.
    """
    frames = map(_with_even_sides, frames)
    first = next(frames, None)
    if first is None:
        raise UsageError(f"There are no frames to write to {storage.redact(url)}.")
    with storage.staged(url) as path, av.open(path, "w", "mp4", {"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), _X264)
        stream.height, stream.width, stream.pix_fmt = *first.shape[:2], "yuv420p"
        stream.codec_context.thread_count = _THREADS
        # Players guess the colour matrix of an untagged file from its size.
        codec = stream.codec_context
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        scaler = av.video.reformatter.VideoReformatter()
        for frame in chain([first], frames):
            picture = av.VideoFrame.from_ndarray(frame, "rgb24")
            picture = scaler.reformat(picture, format="yuv420p", dst_colorspace=Colorspace.ITU709)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def _with_even_sides(frame: np.ndarray) -> np.ndarray:
    rows, columns = frame.shape[0] % 2, frame.shape[1] % 2
    return cv2.copyMakeBorder(frame, 0, rows, 0, columns, cv2.BORDER_REPLICATE) if rows or columns else frame
