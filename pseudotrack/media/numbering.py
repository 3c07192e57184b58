"""Which frame of a video file is shown when, from its packets and its index, without decoding."""

import hashlib
import heapq
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

import av
import numpy as np

from pseudotrack.media.damage import Packets
from pseudotrack.media.demuxer import MAX_REORDERING, Demuxer, ever_earlier

Times = Iterator[float | None]  # seconds from the first frame; None stands for frames lost to damage

_SKIPPING_CODECS = ("mpeg4", "theora", "vc1", "wmv3")  # they have packets that say only "no change"
_MAX_SKIP_BYTES = 8


class Numbering:
    """Its methods move the demuxer. `origin` is the stamp of the first frame."""

    def __init__(self, demuxer: Demuxer, origin: int) -> None:
        self._demuxer, self._origin = demuxer, origin

    @cached_property
    def is_exact(self) -> bool:
        """Whether each packet gives one frame and bears its time. If not, only decoding can tell."""
        demuxer, codec = self._demuxer, self._demuxer.stream.codec_context
        if codec.name in _SKIPPING_CODECS and (
            self._index is None
            or any(entry.size <= _MAX_SKIP_BYTES for entry in demuxer.stream.index_entries)
        ):
            return False
        # By dts a frame bears a later packet's stamp, which comes to the same only at a constant rate.
        if demuxer.by_dts and codec.has_b_frames and not demuxer.is_counted:
            return self._index is not None and len(np.unique(np.diff(self._index))) <= 1
        return True

    def near_number(self, number: int) -> tuple[int, Times]:
        """A frame's number that is no higher than this one, and the times from that frame on."""
        if number and self._index is not None and number < len(self._index):
            for key, packets in self._key_frames((self._index[number] - self._index[0]) * self._demuxer.tick):
                found = self._numbered(key, packets)
                if found and found[0] <= number:
                    return found
        return 0, self._times(self._from_the_start())

    def near_time(self, seconds: float) -> tuple[int, Times]:
        """The same for a frame that is no later than this time."""
        for key, packets in self._key_frames(seconds) if self._index is not None else ():
            if self._seconds(key) <= seconds and (found := self._numbered(key, packets)):
                return found
        return 0, self._times(self._from_the_start())

    def times_around(self, seconds: float) -> Times:
        """The times from a frame that is no later than this time. This needs no index."""
        return self._times(self._from_key_frame(seconds))

    def digest(self, start: float, end: float) -> str:
        """The MD5 of the packets that the frames from `start` to `end` seconds are decoded from."""
        hashed = hashlib.md5(usedforsecurity=False)
        for packet in filter(None, self._from_key_frame(start)):
            if packet.dts is not None and (packet.dts - self._origin) * self._demuxer.tick > end:
                break
            if packet.is_keyframe and self._seconds(packet) <= start:
                hashed = hashlib.md5(usedforsecurity=False)
            if self._seconds(packet) <= end:
                hashed.update(bytes(packet))
        return hashed.hexdigest()

    @cached_property
    def _index(self) -> np.ndarray | None:
        """The dts of each packet that is shown, if the file lists them all, as MP4 and AVI files do."""
        stream = self._demuxer.stream
        entries, name = stream.index_entries, stream.container.format.name
        if not (name == "avi" or "mp4" in name) or not 0 < len(entries) <= stream.frames:
            return None
        if not entries[0].is_keyframe or self._demuxer.first != self._origin:
            return None
        stamps = np.array([entry.timestamp for entry in entries if not entry.is_discard])
        return stamps if (np.diff(stamps) > 0).all() else None

    def _numbered(self, key: av.Packet, packets: Packets) -> tuple[int, Times] | None:
        assert self._index is not None
        if key.dts not in self._index:
            return None
        # Frames that are shown before a key frame may be stored after it.
        head = list(islice(packets, MAX_REORDERING + 1))
        leading = sum(self._seconds(packet) < self._seconds(key) for packet in filter(None, head))
        times = islice(self._times(chain(head, packets)), leading, None)
        return int(np.searchsorted(self._index, key.dts or 0)) + leading, times

    def _key_frames(self, seconds: float) -> Iterator[tuple[av.Packet, Packets]]:
        """Key frames from about this time backwards, each with the packets from it on."""
        demuxer = self._demuxer
        for earlier in ever_earlier(min(seconds, (demuxer.last - self._origin) * demuxer.tick)):
            if demuxer.jump(self._origin + round(earlier / demuxer.tick)):
                packets = demuxer.packets()
                if key := next((packet for packet in packets if packet and packet.is_keyframe), None):
                    yield key, chain([key], packets)

    def _from_key_frame(self, seconds: float) -> Packets:
        early = (packets for key, packets in self._key_frames(seconds) if self._seconds(key) <= seconds)
        return next(early, None) or self._from_the_start()

    def _from_the_start(self) -> Packets:
        self._demuxer.rewind()
        return self._demuxer.packets()

    def _seconds(self, packet: av.Packet) -> float:
        """NaN for a packet that is not shown."""
        return (next(self._demuxer.stamps([packet]), np.nan) - self._origin) * self._demuxer.tick

    def _times(self, packets: Packets) -> Times:
        """What decoding will say of these packets' frames."""
        previous = -1.0
        for seconds in _in_order(None if packet is None else self._seconds(packet) for packet in packets):
            if seconds is not None:
                seconds = previous = seconds if seconds > previous else previous + 1 / self._demuxer.fps / 100
            yield seconds


def _in_order(times: Times) -> Times:
    waiting: list[float] = []
    for seconds in times:
        if seconds is None:
            yield from [*sorted(waiting), None]
            waiting = []
        elif seconds >= 0:
            heapq.heappush(waiting, seconds)
            if len(waiting) > MAX_REORDERING:
                yield heapq.heappop(waiting)
    yield from sorted(waiting)
