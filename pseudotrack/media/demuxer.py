"""A video file's packets with stamps that can be trusted, and the way to any stamp, without decoding."""

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice, pairwise
from typing import BinaryIO, cast

import av
import numpy as np

from pseudotrack.media.damage import Packets, screened
from pseudotrack.media.guarded_file import GuardedFile
from pseudotrack.media.opening import open_stream

MAX_REORDERING = 16  # frames
_CLOCK_PROBES = 16
_MAX_GOP = 12  # seconds; an index with a wider gap is more likely incomplete


class Demuxer:
    """Nothing in the header is believed that the packets can tell. Stamps count in `tick` seconds."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = GuardedFile(file)
        self.stream = open_stream(self._file)
        self.tick = float(self.stream.time_base or 0)
        self._stated_fps = float(self.stream.average_rate or self.stream.guessed_rate or 25)
        self._format = self._container.format
        self._is_bare = av.format.Flags.no_timestamps in av.format.Flags(self._format.flags)
        self._skip_to = 0
        self._key_stamps: list[int] = []
        # A file without a clock to trust gets ours, which counts packets from the start.
        self.is_counted = not self._has_one_clock()

        decodable = dropwhile(lambda packet: not packet.is_keyframe, filter(None, self.packets()))
        head = list(islice(decodable, MAX_REORDERING))
        self.is_empty = not head
        self.checksum = zlib.crc32(b"".join(map(bytes, head)), self._container.size or 0)
        # Some files stamp their packets in the order of decoding, whatever the order of display.
        same_order = self.stream.codec_context.has_b_frames and all(p.pts == p.dts for p in head)
        self.by_dts = bool(self.is_counted or same_order or self._format.name in ("avi", "asf"))
        stamps = np.unique(list(self.stamps(head)))
        self.first = int(stamps[0]) if len(stamps) else 0
        usual_gap = float(np.median(np.diff(stamps))) * self.tick if len(stamps) > 1 else 0
        # Files of variable rate often state the rate of their clock, and FFmpeg says 25 of any bare stream.
        is_misstated = self._stated_fps * usual_gap > 1.5 or (usual_gap and self._is_bare)
        self.fps = 1 / usual_gap if is_misstated else self._stated_fps
        self.last = self._last_stamp()

    def close(self) -> None:
        self._container.close()

    def rewind(self) -> None:
        """Not every demuxer can seek to its own first packet."""
        self.close()
        self.stream, self._skip_to = open_stream(self._file), 0

    def jump(self, stamp: int) -> bool:
        """Go to about the last key frame before this stamp. False if the file would not."""
        if not self.is_counted:
            return self._seek(stamp)
        self.rewind()
        self._skip_to = [0, *self._key_stamps][bisect_right(self._key_stamps, stamp)]
        return True

    def has_key_frame_between(self, stamp: int, later: int) -> bool:
        if self.is_counted:
            return bisect_right(self._key_stamps, stamp) != bisect_right(self._key_stamps, later)
        here, there = map(self.stream.index_entries.search_timestamp, (stamp, later))
        return here != there or (later - stamp) * self.tick > _MAX_GOP

    def packets(self) -> Packets:
        """From the last jump or rewind on."""
        source = screened(self._demux(), self._container)
        if not self.is_counted:
            return source
        if not self._skip_to:
            return self._count(source)
        return dropwhile(lambda packet: not packet or (packet.dts or 0) < self._skip_to, self._count(source))

    def stamps(self, packets: Iterable[av.Packet | None]) -> Iterator[int]:
        shown = (packet for packet in packets if packet and not (packet.is_discard or _is_hidden(packet)))
        return (stamp for p in shown if (stamp := p.dts if self.by_dts else p.pts) is not None)

    @property
    def _container(self) -> av.container.InputContainer:
        return cast(av.container.InputContainer, self.stream.container)

    def _demux(self) -> Packets:
        demuxed, name = self._container.demux(self.stream), self._format.name
        while True:
            try:
                with self._file.watched() as log:
                    packet = next(demuxed, None)
            except av.FFmpegError:
                yield None
                return
            if any(level <= av.logging.ERROR and origin == name for level, origin, _ in log):
                yield None
            if packet is None:
                return
            if packet.size:  # an empty one would tell the decoder that the stream has ended
                yield packet

    def _count(self, source: Packets) -> Packets:
        clock = 0
        for packet in source:
            if packet:
                packet.pts = packet.dts = clock
                clock += packet.duration or round(1 / self._stated_fps / self.tick)
            yield packet

    def _seek(self, position: int, by_byte: bool = False) -> bool:
        try:
            with self._file.watched():
                self._container.seek(position, stream=self.stream, unsupported_byte_offset=by_byte)
        except (av.FFmpegError, OverflowError):
            return False
        return True

    def _has_one_clock(self) -> bool:
        """Bare streams have none, program streams stamp only some frames, and joined files have several."""
        name = self._format.name
        if self._is_bare or name == "mpeg" or name.endswith("_pipe"):
            return False
        if name != "mpegts":
            return True
        clock, size = [], self._container.size or 0
        for probe in range(_CLOCK_PROBES):
            if self._seek(size * probe // _CLOCK_PROBES, by_byte=True):
                clock += [p.dts for p in islice(filter(None, self._demux()), 1) if p.dts is not None]
        self.rewind()
        return all(earlier <= later for earlier, later in pairwise(clock))

    def _last_stamp(self) -> int:
        claimed = 0 if self.is_counted else (self._container.duration or 0) / av.time_base
        for seconds in ever_earlier(claimed):
            if self._seek(self.first + round(seconds / self.tick)):
                last = self._scan()
                if last is not None:
                    return last
        self.rewind()
        return self._scan() or self.first

    def _scan(self) -> int | None:
        """The highest stamp from here on, or None if a packet before here could have a higher one."""
        stamps, self._key_stamps = [], []
        for packet in filter(None, self.packets()):
            for stamp in self.stamps([packet]):
                stamps.append(stamp)
                if packet.is_keyframe:
                    self._key_stamps.append(stamp)
        return max(stamps) if self._key_stamps or len(stamps) > MAX_REORDERING else None


def _is_hidden(packet: av.Packet) -> bool:
    """VP8 and VP9 may store a frame only for others to lean on. The first byte of its header says so."""
    codec = packet.stream.codec_context.name
    if codec not in ("vp8", "vp9"):
        return False
    first, last = memoryview(packet)[0], memoryview(packet)[-1]
    if codec == "vp8":
        return not first & 0x10
    show_bits = 0b0101 if first & 0x30 == 0x30 else 0b1010  # profile 3 has one more bit before them
    is_superframe = last & 0xE0 == 0xC0  # which ends with a frame that is shown
    return not (first & show_bits or is_superframe)


def ever_earlier(seconds: float) -> Iterator[float]:
    """This time, then earlier ones by growing steps, down to but without 0."""
    back = 0.0
    while back < seconds:
        yield seconds - back
        back = back * 2 + 0.5
