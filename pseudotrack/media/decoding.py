"""Packets to frames, without the frames that damage has touched."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, cast

import av
from av.video.frame import PictureType

from pseudotrack.media.opening import GuardedFile

_LONGEST_B_RUN = 16


class Decoded(NamedTuple):
    seconds: float
    frame: av.VideoFrame | None  # None stands for frames lost to damage after this time


def packets(file: GuardedFile, stream: av.VideoStream) -> Iterator[av.Packet | None]:
    """The stream's packets from the current position, with None wherever some are missing or broken."""
    container = cast(av.container.InputContainer, stream.container)
    demuxed, demuxer = container.demux(stream), container.format.name
    while True:
        try:
            with file.watched() as log:
                packet = next(demuxed, None)
        except av.FFmpegError:
            yield None
            return
        if any(level <= av.logging.ERROR and origin == demuxer for level, origin, _ in log):
            yield None
        if packet is None:
            return
        if packet.size:  # an empty one would tell the decoder that the stream has ended
            yield None if packet.is_corrupt else packet


def clean_frames(file: GuardedFile, stream: av.VideoStream) -> Iterator[av.VideoFrame | None]:
    """Frames in display order. Damage gives None, and then nothing until the next key frame."""
    decoder = stream.codec_context
    source = packets(file, stream)
    held: deque[av.VideoFrame] = deque()  # B-frames, until the later frame that they lean on proves sound
    in_step = False
    for packet in source:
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
            while len(held) > (_LONGEST_B_RUN if frame.pict_type == PictureType.B else 0):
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
    for layout, run in groupby(decoded, _interlaced_layout):
        if layout is None:
            yield from run
            continue
        graph = av.filter.Graph()
        graph.threads = 1
        source = graph.add("buffer", layout)
        graph.link_nodes(source, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")).configure()
        # The filter looks one frame ahead, so each frame that goes in brings out the one before.
        previous = next(run)
        graph.vpush(previous.frame)
        for current in run:
            graph.vpush(current.frame)
            yield Decoded(previous.seconds, graph.vpull())
            previous = current
        graph.vpush(None)
        yield Decoded(previous.seconds, graph.vpull())


def _interlaced_layout(decoded: Decoded) -> str | None:
    frame = decoded.frame
    if frame is None or not frame.interlaced_frame:
        return None
    return (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
        f":colorspace={frame.colorspace}:range={frame.color_range}"
    )
