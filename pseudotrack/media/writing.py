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
_TICK = Fraction(1, 90_000)
_THREADS = 4  # x264's bytes follow this number, and the clips of a generated video follow its bytes


def write_video(
    url: storage.Url, frames: Iterable[np.ndarray], fps: float, timestamps: np.ndarray | None = None
) -> None:
    """Encode RGB frames (H, W, 3) one at a time as an MP4 that browsers and common players show.

    Those need even sides, so an odd one gains a copy of its last row or column. No pixel moves.
    With `timestamps`, in seconds, each frame is shown at its own time and only the last for 1 / `fps`.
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
        clock = None if timestamps is None else _clock(timestamps, fps)
        if clock:
            codec.time_base = stream.time_base = _TICK
        stamps, scaler = iter(clock or ()), av.video.reformatter.VideoReformatter()

        def write(picture: av.VideoFrame | None) -> None:
            for packet in stream.encode(picture):
                if clock:
                    packet.duration = clock[packet.pts or 0]
                container.mux(packet)

        for frame in chain([first], frames):
            picture = av.VideoFrame.from_ndarray(frame, "rgb24")
            picture = scaler.reformat(picture, format="yuv420p", dst_colorspace=Colorspace.ITU709)
            if clock:
                picture.pts, picture.time_base = next(stamps), _TICK
            write(picture)
        write(None)


def _clock(timestamps: np.ndarray, fps: float) -> dict[int, int]:
    """For each frame's stamp, how many ticks it lasts. No two frames share a stamp."""
    ticks = np.rint((np.append(timestamps, timestamps[-1] + 1 / fps) - timestamps[0]) / float(_TICK))
    order = np.arange(len(ticks))
    ticks = np.maximum.accumulate(ticks.astype(np.int64) - order) + order
    return dict(zip(ticks[:-1].tolist(), np.diff(ticks).tolist(), strict=True))


def _with_even_sides(frame: np.ndarray) -> np.ndarray:
    rows, columns = frame.shape[0] % 2, frame.shape[1] % 2
    return cv2.copyMakeBorder(frame, 0, rows, 0, columns, cv2.BORDER_REPLICATE) if rows or columns else frame
