"""Packets to frames, without the frames that damage has touched."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import NamedTuple

import av
from av.video.frame import PictureType

from pseudotrack.media.demuxer import MAX_REORDERING

TOLERANCE = 1e-6  # seconds within which two times are the same


class Decoded(NamedTuple):
    seconds: float
    frame: av.VideoFrame | None  # None stands for frames lost to damage after this time


def clean_frames(
    decoder: av.VideoCodecContext, packets: Iterable[av.Packet | None]
) -> Iterator[av.VideoFrame | None]:
    """Frames in display order. Damage gives None, and then nothing until the next key frame."""
    # B-frames wait until the later frame that they lean on proves sound. Any frame waits for the next,
    # since damage that begins near its end may only be noticed there.
    held: deque[av.VideoFrame] = deque()
    in_step = False
    for packet in packets:
        if packet is not None and not (in_step or packet.is_keyframe):
            continue
        frames = None if packet is None else _decode(decoder, packet)
        in_step = frames is not None
        if frames is None:
            decoder.flush_buffers()
            held.clear()
            yield None
        for frame in frames or ():
            held.append(frame)
            while len(held) > (MAX_REORDERING if frame.pict_type == PictureType.B else 1):
                yield held.popleft()
    last = _decode(decoder, None)
    yield from [None] if last is None else [*held, *last]


def _decode(decoder: av.VideoCodecContext, packet: av.Packet | None) -> list[av.VideoFrame] | None:
    try:
        with av.logging.Capture():  # keeps the decoder's remarks out of the user's log
            frames = decoder.decode(packet)
    except av.FFmpegError:
        return None
    return None if any(frame.is_corrupt for frame in frames) else frames


def deinterlaced(decoded: Iterable[Decoded]) -> Iterator[Decoded]:
    """Frames that are marked as interlaced, rebuilt from their first field. Others pass unchanged."""
    runs = groupby(decoded, _interlaced_layout)
    return chain.from_iterable(_deinterlace_run(run, layout) if layout else run for layout, run in runs)


def _deinterlace_run(run: Iterator[Decoded], layout: str) -> Iterator[Decoded]:
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add("buffer", layout)
    graph.link_nodes(source, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")).configure()
    # The filter looks one frame ahead, so each frame that goes in brings out the one before.
    previous = next(run)
    graph.vpush(previous.frame)
    for current in chain(run, [Decoded(0, None)]):
        graph.vpush(current.frame)
        yield Decoded(previous.seconds, graph.vpull())
        previous = current


def _interlaced_layout(decoded: Decoded) -> str | None:
    frame = decoded.frame
    if frame is None or not frame.interlaced_frame:
        return None
    return (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
        f":colorspace={frame.colorspace}:range={frame.color_range}"
    )
