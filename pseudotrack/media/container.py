"""A video file's frames with their times, from any time on."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import BinaryIO, cast

import av
import numpy as np

from pseudotrack.errors import BadVideo
from pseudotrack.media.decoding import TOLERANCE, Decoded, clean_frames, deinterlaced
from pseudotrack.media.demuxer import MAX_REORDERING, Demuxer, ever_earlier
from pseudotrack.media.numbering import Numbering, Times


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
        self._numbering = Numbering(demuxer, self._stamp_at(0))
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
        first, times = self._numbering.near_number(number) if self._by_packets() else (0, self._times(0))
        return islice(_up_to_damage(times), number - first, None)

    def times_from(self, start: float) -> Iterator[float]:
        times = self._numbering.times_around(start) if self._by_packets() else self._times(start)
        return (seconds for seconds in times if seconds is not None and seconds >= start - TOLERANCE)

    def numbered_times(self, start: float) -> tuple[int, Iterator[float]]:
        first, times = self._numbering.near_time(start) if self._by_packets() else (0, self._times(0))
        return first, (seconds for seconds in times if seconds is not None)

    def digest(self, start: float, end: float) -> str:
        self._latest = None
        return self._numbering.digest(start + TOLERANCE, end + TOLERANCE)

    def _by_packets(self) -> bool:
        """Whether the packets can number the frames. If so, they are about to be read."""
        # Each field of an interlaced frame may have a packet of its own.
        if self.first.interlaced_frame or self._interlaced or not self._numbering.is_exact:
            return False
        self._latest = None
        return True

    def _times(self, start: float) -> Times:
        return (seconds if frame else None for seconds, frame in self.decode(start))

    def _can_read_on_to(self, start: float) -> bool:
        if self._latest is None or self._latest.seconds > start + TOLERANCE:
            return False
        now = self._latest.seconds
        is_near = (start - now) * self.fps < MAX_REORDERING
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


def _up_to_damage(times: Times) -> Iterator[float]:
    """A damaged end is left out. After damage elsewhere, nothing can be counted."""
    is_damaged = False
    for seconds in times:
        if seconds is None:
            is_damaged = True
        elif is_damaged:
            raise BadVideo("damaged: frames are lost, so those after them cannot be numbered")
        else:
            yield seconds
