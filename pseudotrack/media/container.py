"""A video file's timeline: when each frame is shown, how long it lasts, and how to get to a time in it."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import BinaryIO, cast

import av
import numpy as np

from pseudotrack.errors import BadVideo
from pseudotrack.media.decoding import Decoded, clean_frames, deinterlaced, packets
from pseudotrack.media.opening import GuardedFile, open_stream

TOLERANCE = 1e-6  # seconds within which two times are the same
_SURVEYED_PACKETS = 12
_CLOCK_PROBES = 16
_LONGEST_GOP = 12.0  # seconds; an index that claims a longer one is more likely incomplete


class Container:
    """Nothing in the header is believed that the packets can tell."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = GuardedFile(file)
        self._stream = open_stream(self._file)
        self._tick = float(self._stream.time_base or 0)
        self.pixel_aspect = self._stream.sample_aspect_ratio
        head = self._next_packets(_SURVEYED_PACKETS)
        # Some files number their packets in decoding order, whatever the order of display.
        self._by_dts = self._container.format.name in ("avi", "asf") or (
            self._stream.codec_context.has_b_frames and all(packet.pts == packet.dts for packet in head)
        )
        stamps = sorted(self._stamps(head))
        # Without a clock to trust, frames are counted from the start and there is no seeking.
        self._counted = not stamps or not self._has_one_clock()
        self.fps = self._frame_rate(stamps)
        self._first_packet = stamps[0] if stamps else 0
        end = self._find_end()

        self._origin: int | None = None
        self._rewind()
        if self._last is None:
            raise BadVideo("damaged: no frame can be decoded" if head else "cut off: no frame is complete")
        self.first = cast(av.VideoFrame, self._last.frame)
        self.duration = (end if self._counted else (end - self._stamp_at(0)) * self._tick) + 1 / self.fps

    def close(self) -> None:
        self._container.close()

    def decode(self, start: float) -> Iterator[Decoded]:
        """Every frame from `start` on."""
        if not self._can_read_on_to(start):
            self._seek(start)
        for decoded in chain([self._last] if self._last else [], self._cursor):
            self._last = decoded
            if decoded.seconds >= start - TOLERANCE:
                yield decoded

    def frame_times(self) -> np.ndarray:
        if self._counted:
            return np.arange(round(self.duration * self.fps)) / self.fps
        self._reopen()
        self._last = None
        stamps = np.sort(list(self._stamps(packets(self._file, self._stream)))) - self._stamp_at(0)
        return stamps[stamps >= 0] * self._tick

    @property
    def _container(self) -> av.container.InputContainer:
        return cast(av.container.InputContainer, self._stream.container)

    def _can_read_on_to(self, start: float) -> bool:
        if self._last is None or self._last.seconds > start + TOLERANCE:
            return False
        ahead = start - self._last.seconds
        if self._counted or ahead * self.fps < _SURVEYED_PACKETS:
            return True
        index = self._stream.index_entries
        here, there = (index.search_timestamp(self._stamp_at(time)) for time in (self._last.seconds, start))
        return ahead < _LONGEST_GOP and here == there >= 0

    def _seek(self, start: float) -> None:
        """Demuxers may land late, or on frames that cannot be decoded, so go back until one is early enough."""
        for time in () if self._counted else _ever_earlier(start):
            if self._jump(self._stamp_at(time)):
                self._begin(previous=None)
                if self._last and self._last.seconds <= start + TOLERANCE:
                    return
        self._rewind()

    def _rewind(self) -> None:
        self._reopen()
        self._begin(previous=-1 / self.fps)

    def _reopen(self) -> None:
        self.close()
        self._stream = open_stream(self._file)

    def _begin(self, previous: float | None) -> None:
        self._cursor = deinterlaced(self._timed(previous))
        self._last = next((decoded for decoded in self._cursor if decoded.frame), None)

    def _timed(self, previous: float | None) -> Iterator[Decoded]:
        interval = 1 / self.fps
        for frame in clean_frames(self._file, self._stream):
            stamp = None if frame is None else frame.dts if self._by_dts else frame.best_effort_timestamp
            if stamp is not None and not self._counted:
                self._origin = stamp if self._origin is None else self._origin
                seconds = (stamp - self._origin) * self._tick
                if previous is not None and seconds <= previous:
                    # A repeated stamp still gets a time of its own. A clock that runs backwards is damage.
                    frame = frame if previous - seconds < 1 else None
                    seconds = previous + interval / 100
            elif previous is None:
                continue
            else:
                seconds = previous + interval
            previous = seconds if frame else previous
            yield Decoded(seconds, frame)

    def _stamp_at(self, seconds: float) -> int:
        return (self._first_packet if self._by_dts else self._origin or 0) + round(seconds / self._tick)

    def _jump(self, position: int, by_byte: bool = False) -> bool:
        try:
            with self._file.watched():
                self._container.seek(position, stream=self._stream, unsupported_byte_offset=by_byte)
        except (av.FFmpegError, OverflowError):
            return False
        return True

    def _next_packets(self, count: int) -> list[av.Packet]:
        return list(islice(filter(None, packets(self._file, self._stream)), count))

    def _stamps(self, source: Iterable[av.Packet | None]) -> Iterator[int]:
        for packet in source:
            stamp = (
                None if packet is None or packet.is_discard else packet.dts if self._by_dts else packet.pts
            )
            if stamp is not None:
                yield stamp

    def _has_one_clock(self) -> bool:
        """False for bare streams, which have none, and for broadcast files joined end to end."""
        traits = av.format.Flags(self._container.format.flags)
        if av.format.Flags.no_timestamps in traits or self._container.format.name.endswith("_pipe"):
            return False
        if av.format.Flags.ts_discont not in traits:
            return True
        clock, size = [], self._container.size or 0
        for probe in range(_CLOCK_PROBES):
            if self._jump(size * probe // _CLOCK_PROBES, by_byte=True):
                clock += [packet.dts for packet in self._next_packets(1) if packet.dts is not None]
        return all(earlier <= later for earlier, later in pairwise(clock))

    def _frame_rate(self, stamps: list[int]) -> float:
        stated = float(self._stream.average_rate or self._stream.guessed_rate or 25)
        gaps = np.diff(np.unique(stamps)) * self._tick
        # Files of variable rate often state the rate of their clock.
        return 1 / float(np.median(gaps)) if len(gaps) and stated * np.median(gaps) > 1.5 else stated

    def _find_end(self) -> float:
        """The last packet's stamp, or its time if frames are counted. Nothing is decoded."""
        claimed = (self._container.duration or 0) / av.time_base
        for time in () if self._counted else _ever_earlier(claimed):
            if self._jump(self._first_packet + round(time / self._tick)):
                last = max(self._stamps(packets(self._file, self._stream)), default=None)
                if last is not None:
                    return last
        self._reopen()
        if self._counted:
            return (sum(1 for _ in packets(self._file, self._stream)) - 1) / self.fps
        return max(self._stamps(packets(self._file, self._stream)), default=0)


def _ever_earlier(seconds: float) -> Iterator[float]:
    back = 0.0
    while back < seconds:
        yield seconds - back
        back = back * 2 + 0.5
