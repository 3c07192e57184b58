"""Damage that shows in a packet, but that a decoder would paint over without a word."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

import av

Packets = Iterator[av.Packet | None]  # None stands where packets are missing or broken

# H.264 and HEVC escape every run of zeros in their data. Padding ends the packet, or at a start code.
_HOLE = bytes(32)
_HOLE_IN_DATA = re.compile(rb"\0{32}[^\0\1]")
_TRANSPORT_PACKET_SIZES = 188, 192, 204
_MAX_LOSS = 10  # seconds; a clock that leaps further belongs to another recording


def screened(packets: Packets, container: av.container.InputContainer) -> Packets:
    """The packets, with None in place of each broken one."""
    name = container.format.name
    if name == "mpegts":
        packets = _forgiving_joins(packets)
        # A transport stream does not say how long a frame is, so only its size shows that the last is cut.
        if all((container.size or 0) % size for size in _TRANSPORT_PACKET_SIZES):
            packets = _last_is_broken(packets)
    for packet in packets:
        yield None if packet is None or packet.is_corrupt or _is_incomplete(packet) else packet


def _is_incomplete(packet: av.Packet) -> bool:
    codec = packet.stream.codec_context.name
    if codec in ("h264", "hevc"):  # zeros are what a failed disk or an unfinished download leaves
        data = bytes(packet)
        return _HOLE in data and _HOLE_IN_DATA.search(data) is not None
    return codec == "gif" and not bytes(packet).endswith((b"\0", b"\0;"))


def _forgiving_joins(packets: Packets) -> Packets:
    """Joining sound segments breaks the packet count, which marks a frame just before a key frame."""
    for packet in packets:
        if packet is None or not packet.is_corrupt:
            yield packet
            continue
        run = [packet, *islice(packets, 2)]
        if _is_join(run):
            for sound in filter(None, run):
                sound.is_corrupt = False
        yield from run


def _is_join(run: list[av.Packet | None]) -> bool:
    for before, packet in pairwise(run):
        if not before or not packet or before.dts is None or packet.dts is None:
            return False
        if 1.5 * (before.duration or 0) < packet.dts - before.dts < _MAX_LOSS / packet.time_base:
            return False  # frames are missing
        if packet.is_keyframe:
            return True
    return False


def _last_is_broken(packets: Packets) -> Packets:
    held: list[av.Packet | None] = []
    for packet in packets:
        yield from held
        held = [packet]
    yield None
