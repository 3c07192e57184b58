"""Small real video files whose frames carry their own number."""

import os
import struct
from fractions import Fraction

import av
import cv2
import numpy as np

BITS = 10


def texture(height, width, seed=0):
    rng = np.random.default_rng(seed)
    layers = (rng.uniform(0, 1, (height // cell + 2, width // cell + 2, 3)) for cell in (5, 24))
    image = sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return np.clip(30 + 100 * image, 25, 255).astype(np.uint8)


def panning(count, size=(64, 96), seed=0):
    """(T, H, W, 3): a texture that moves left by a pixel a frame."""
    wide = texture(size[0], size[1] + count, seed)
    return np.stack([wide[:, t : t + size[1]] for t in range(count)])


def numbered(count, size=(64, 96), seed=0):
    """Panning frames with their number in binary along the top."""
    frames = panning(count, size, seed)
    places = np.arange(size[1]) * BITS // size[1]
    frames[:, : size[0] // 4] = ((np.arange(count)[:, None] >> places & 1) * 170 + 40)[:, None, :, None]
    return frames


def number(frame):
    height, width, _ = frame.shape
    centres = ((np.arange(BITS) + 0.5) * width / BITS).astype(int)
    return int((frame[height // 8, centres, 1] > 125) @ (1 << np.arange(BITS)))


def encode(
    path,
    frames,
    codec="libx264",
    fps=25,
    times=None,
    pixels="yuv420p",
    options=None,
    adjust=None,
    **container,
):
    """`times` are in milliseconds. `adjust(stream)` may set anything else. Frames are arrays or PyAV's."""
    with av.open(str(path), "w", **container) as output:
        fast = {"libx264": {"preset": "veryfast", "crf": "16"}}.get(
            codec, {"qmax": "3"} if "mpeg" in codec else {}
        )
        stream = output.add_stream(codec, fps, options=fast | (options or {}))
        frames = [f if isinstance(f, av.VideoFrame) else av.VideoFrame.from_ndarray(f) for f in frames]
        stream.width, stream.height, stream.pix_fmt = frames[0].width, frames[0].height, pixels
        stream.codec_context.thread_count = 1
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if adjust:
            adjust(stream)
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base = (
                (index, 1 / Fraction(fps)) if times is None else (int(times[index]), Fraction(1, 1000))
            )
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    if codec == "libsvtav1" and hasattr(os, "sched_setscheduler"):
        # As root, SVT-AV1 makes its caller real-time, and every later test would starve the machine.
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return path


def damage_member(path, **arrays):
    """Write a compressed .npz whose first array cannot be unpacked."""
    np.savez_compressed(path, **arrays)
    data = bytearray(path.read_bytes())
    data[30 + sum(struct.unpack_from("<HH", data, 26))] = 0xFF  # past the zip header, its name and extras
    path.write_bytes(data)


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b).mean()
