"""A video file's frames with their times, from any time on."""

import heapq
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import Any, BinaryIO, TypeVar, cast

import av
import numpy as np

from pseudotrack.errors import BadVideo
from pseudotrack.media.damage import Packets
from pseudotrack.media.decoding import TOLERANCE, Decoded, clean_frames, deinterlaced
from pseudotrack.media.demuxer import LONGEST_REORDERING, Demuxer, ever_earlier

Item = TypeVar("Item")

# These have packets that give no frame.
_SKIPPING_CODECS = ("mpeg4", "theora", "vc1", "vp8", "vp9", "wmv3")


class Container:
    def __init__(self, file: BinaryIO) -> None:
        self._demuxer = demuxer = Demuxer(file)
        self.fps, self.pixel_aspect = demuxer.fps, demuxer.stream.sample_aspect_ratio
        self.checksum = demuxer.checksum
        self._origin: int | None = None  # the first frame's stamp
        self._latest: Decoded | None = None  # what came out of the cursor last
        self._cursor: Iterator[Decoded] = iter(())
        self._interlaced = False
        self._rewind()
        if self._latest is None:
            raise BadVideo(
                "cut off: no frame is complete" if demuxer.is_empty else "damaged: no frame can be decoded"
            )
        self.first: av.VideoFrame = cast(av.VideoFrame, self._latest.frame)
        self.duration: float = max(0, demuxer.last - self._stamp_at(0)) * demuxer.tick + 1 / self.fps

    def close(self) -> None:
        self._cursor = iter(())  # it refers back to this object, and holds the decoder's frames
        self._demuxer.close()

    def decode(self, start: float) -> Iterator[Decoded]:
        """Every frame from `start` on."""
        if not self._can_read_on_to(start):
            # Deinterlacing wants the frame before as well.
            self._seek(start - 1.5 / self.fps if self._interlaced else start)
        for decoded in chain([self._latest] if self._latest else [], self._cursor):
            self._latest = decoded
            if decoded.seconds >= start - TOLERANCE:
                yield decoded

    def frame_times(self) -> np.ndarray:
        self._demuxer.rewind()
        self._latest = None
        stamps = np.sort(list(self._demuxer.stamps(self._demuxer.packets()))) - self._stamp_at(0)
        return stamps[stamps >= 0] * self._demuxer.tick

    def times_from_number(self, number: int) -> Iterator[float]:
        if not self._has_a_packet_a_frame():
            return islice(self._decoded_times(0), number, None)
        demuxer, self._latest = self._demuxer, None
        index = demuxer.indexed_stamps() if number and demuxer.first == self._stamp_at(0) else None
        if index is not None and number < len(index):
            for seconds in ever_earlier((index[number] - index[0]) * demuxer.tick):
                key, packets = self._from_key_frame(seconds)
                if key is None or key.dts not in index:
                    continue
                # Frames that are shown before a key frame may be stored after it, so it is the landmark.
                head = list(islice(packets, LONGEST_REORDERING + 1))
                leading = sum(stamp < key.pts for stamp in demuxer.stamps(head))
                ahead = number - int(np.searchsorted(index, key.dts)) - leading
                if ahead >= 0:
                    return islice(self._packet_times(chain(head, packets)), leading + ahead, None)
        demuxer.rewind()
        return islice(self._packet_times(demuxer.packets()), number, None)

    def times_from(self, start: float) -> Iterator[float]:
        if not self._has_a_packet_a_frame():
            return self._decoded_times(start)
        demuxer, self._latest = self._demuxer, None
        for seconds in ever_earlier(min(start, self.duration)):
            key, packets = self._from_key_frame(seconds)
            if key is not None and key.pts <= self._stamp_at(start):
                break
        else:
            demuxer.rewind()
            packets = demuxer.packets()
        return dropwhile(lambda seconds: seconds < start - TOLERANCE, self._packet_times(packets))

    def _has_a_packet_a_frame(self) -> bool:
        """And bears its time. Otherwise only decoding can number the frames."""
        codec = self._demuxer.stream.codec_context
        is_reordered = self._demuxer.by_dts and codec.has_b_frames
        return not (is_reordered or self._interlaced or codec.name in _SKIPPING_CODECS)

    def _from_key_frame(self, seconds: float) -> tuple[Any, Packets]:
        """A key frame's packet near this time, or None, and the packets from it on."""
        packets = self._demuxer.packets() if self._demuxer.jump(self._stamp_at(seconds)) else iter(())
        key = next((packet for packet in packets if packet and packet.is_keyframe), None)
        return None if key is None or key.pts is None else key, chain([key], packets)

    def _packet_times(self, packets: Packets) -> Iterator[float]:
        """What `decode` will say of these packets' frames."""
        origin, previous = self._stamp_at(0), -1.0
        for stamp in _in_order(self._demuxer.stamps(_numberable(packets))):
            if stamp >= origin:
                seconds = (stamp - origin) * self._demuxer.tick
                yield (previous := seconds if seconds > previous else previous + 1 / self.fps / 100)

    def _decoded_times(self, start: float) -> Iterator[float]:
        return _numberable(seconds if frame else None for seconds, frame in self.decode(start))

    def _can_read_on_to(self, start: float) -> bool:
        if self._latest is None or self._latest.seconds > start + TOLERANCE:
            return False
        now = self._latest.seconds
        is_near = (start - now) * self.fps < LONGEST_REORDERING
        return is_near or not self._demuxer.has_key_frame_between(self._stamp_at(now), self._stamp_at(start))

    def _seek(self, start: float) -> None:
        """A jump may land late, or on frames that cannot be decoded, so go back until one is early enough."""
        for seconds in ever_earlier(min(start, self.duration)):
            if self._demuxer.jump(self._stamp_at(seconds)):
                self._begin(previous=None)
                if self._latest and self._latest.seconds <= start + TOLERANCE:
                    return
        self._rewind()

    def _rewind(self) -> None:
        self._demuxer.rewind()
        self._begin(previous=-1 / self.fps)

    def _begin(self, previous: float | None) -> None:
        self._cursor = deinterlaced(self._timed(previous))
        self._latest = next((decoded for decoded in self._cursor if decoded.frame), None)

    def _timed(self, previous: float | None) -> Iterator[Decoded]:
        """`previous` is the time of the frame before, where that is known."""
        demuxer, interval = self._demuxer, 1 / self.fps
        for frame in clean_frames(demuxer.stream.codec_context, demuxer.packets()):
            stamp = None if frame is None else frame.dts if demuxer.by_dts else frame.best_effort_timestamp
            if stamp is not None:
                self._origin = stamp if self._origin is None else self._origin
                seconds = (stamp - self._origin) * demuxer.tick
                if previous is not None and seconds <= previous:
                    # A repeated stamp still gets a time of its own. A clock that runs backwards is damage.
                    frame = frame if previous - seconds < 1 else None
                    seconds = previous + interval / 100
            elif previous is None:
                continue
            else:
                seconds = previous + interval
            if frame:
                previous, self._interlaced = seconds, frame.interlaced_frame
            yield Decoded(seconds, frame)

    def _stamp_at(self, seconds: float) -> int:
        """The stamp of the packet that holds this time. By dts, a frame bears that of a later packet."""
        demuxer = self._demuxer
        return (demuxer.first if demuxer.by_dts else self._origin or 0) + round(seconds / demuxer.tick)


def _in_order(stamps: Iterator[int]) -> Iterator[int]:
    waiting = sorted(islice(stamps, LONGEST_REORDERING))
    for stamp in stamps:
        yield heapq.heappushpop(waiting, stamp)
    yield from sorted(waiting)


def _numberable(items: Iterator[Item | None]) -> Iterator[Item]:
    """Up to a damaged end. After damage elsewhere, nothing can be counted."""
    is_damaged = False
    for item in items:
        if item is None:
            is_damaged = True
        elif is_damaged:
            raise BadVideo("damaged: frames are lost, so those after them cannot be numbered")
        else:
            yield item
